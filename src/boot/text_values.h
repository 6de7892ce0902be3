/* Starting through a PMI store, which takes only short texts. */
#pragma once

/* As boot/exchange.h, for one text. Keys and texts have no blank, semicolon or equals sign. */
struct text_store {
    int (*put)(const char *key, const char *text);
    int (*fence)(void);
    int (*get)(const char *key, const char **text);
};

/* exchange_form_job(), with values of any bytes and any size. */
int text_values_form_job(struct text_store text_store);
