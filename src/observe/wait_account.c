#include "observe/wait_account.h"

#include "base/text.h"

#include <stdlib.h>
#include <string.h>

static void add_awaited(struct wait_account *account, struct awaited awaited) {
    enum { FEW = 8 };
    if (account->awaited_count >= FEW) {
        uint64_t key = 2 * (uint64_t)awaited.peer + awaited.is_held_send;
        if (map_get(&account->listed, key)) return;
        map_put(&account->listed, key, account); /* without memory, it is listed again */
    }
    if (account->awaited_count == account->capacity) {
        int capacity = 2 * account->capacity + 8;
        struct awaited *grown = reallocarray(account->awaited, capacity, sizeof *grown);
        if (!grown) { /* an incomplete account must prove nothing */
            account->outside = true;
            return;
        }
        account->awaited = grown;
        account->capacity = capacity;
    }
    account->awaited[account->awaited_count++] = awaited;
}

void account_add_peer(struct wait_account *account, int peer) {
    add_awaited(account, (struct awaited){peer, false});
}

void account_add_held_send(struct wait_account *account, int peer) {
    add_awaited(account, (struct awaited){peer, true});
}

void account_add_anyone(struct wait_account *account) {
    account->anyone = true;
}

void account_add_outside(struct wait_account *account) {
    account->outside = true;
}

void account_add_text(struct wait_account *account, const char *format, ...) {
    static const char MORE[] = "; ...";
    if (!account_wants_text(account)) return;
    size_t length = strlen(account->text), room = sizeof account->text - sizeof MORE;

    char words[sizeof account->text];
    format_arguments(words, room, format);
    account->is_text_full = length && length + 2 + strlen(words) >= room;
    if (account->is_text_full)
        memcpy(account->text + length, MORE, sizeof MORE);
    else
        stpcpy(stpcpy(account->text + length, length ? "; " : ""), words);
}

void account_free(struct wait_account *account) {
    free(account->awaited);
    map_clear(&account->listed);
}
