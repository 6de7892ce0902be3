/* A circular doubly linked list whose nodes are embedded in their items. */
#pragma once

#include "base/compiler.h"

struct list {
    struct list *next, *previous;
};

#define LIST_INITIALIZER(head)                                                                     \
    { &(head), &(head) }

/* Visits each node. The body may remove the current node, and no other. */
#define list_for_each(node, head)                                                                  \
    for (struct list * (node) = (head)->next, *node##_next = (node)->next; (node) != (head);       \
         (node) = node##_next, node##_next = (node)->next)

/* The same for items of `type` that are listed by their member `node`. */
/* NOLINTBEGIN(bugprone-macro-parentheses): an argument is a type */
#define list_for_each_item(type, item, head)                                                       \
    for (type *item = list_item_after(head, head, offsetof(type, node)), *item##_next;             \
         item && (item##_next = list_item_after(head, &item->node, offsetof(type, node)), true);   \
         item = item##_next)
/* NOLINTEND(bugprone-macro-parentheses) */

static inline void *list_item_after(const struct list *head, const struct list *node,
                                    size_t offset) {
    return node->next == head ? NULL : (char *)node->next - offset;
}

static inline void list_init(struct list *head) {
    head->next = head->previous = head;
}

/* Also tells whether an initialised or removed node is outside any list. */
static inline bool list_is_empty(const struct list *head) {
    return head->next == head;
}

static inline void list_append(struct list *head, struct list *node) {
    node->next = head;
    node->previous = head->previous;
    head->previous->next = node;
    head->previous = node;
}

static inline void list_remove(struct list *node) {
    node->previous->next = node->next;
    node->next->previous = node->previous;
    list_init(node);
}

/* Takes the first node out of a list that is not empty. */
static inline struct list *list_pop(struct list *head) {
    struct list *first = head->next;
    head->next = first->next;
    first->next->previous = head;
    list_init(first);
    return first;
}
