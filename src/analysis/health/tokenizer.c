/* Holds a tokenizer against its model, and its files against each other. */
#include "analysis/health/tokenizer.h"

#include "base/number.h"
#include "base/quoted.h"

#define CONFIG "config.json"
#define GENERATION "generation_config.json"

enum { NAMED_TOKENS = 3 };

void health_add_tokens(Text *text, const Vocabulary *vocabulary, const IntVec *ids) {
    for (int i = 0; i < MIN(ids->count, NAMED_TOKENS); i++) {
        text_add(text, i ? ", " : "");
        if (!vocabulary_add_label(text, vocabulary, ids->items[i]))
            text_add(text, "no token");
        text_addf(text, " (%d)", ids->items[i]);
    }
    if (ids->count > NAMED_TOKENS)
        text_addf(text, " and %s more", number_grouped(ids->count - NAMED_TOKENS).text);
}

static const char *name_of_file(const TokenCheck *tokens) {
    return text_after_last(tokens->vocabulary->file, '/');
}

/* A word past the last row stops ordinary text. An added token stops only a text that has it. */
static void judge_count(const TokenCheck *tokens) {
    const Vocabulary *vocabulary = tokens->vocabulary;
    IntVec past = {0};
    bool has_words = false;
    for (int64_t id = tokens->rows; id < vocabulary_count(vocabulary); id++) {
        const Token *token = vocabulary_token(vocabulary, id);
        if (!token || token_is_idle(token))
            continue;
        vec_push(&past, (int)id);
        has_words |= !token->is_added;
    }
    Text names = {0};
    health_add_tokens(&names, vocabulary, &past);
    bool is_sure = has_words && tokens->blueprint->stacks.count == 1;
    if (past.count)
        health_add(tokens->check,
                   tensor_finding(is_sure ? SEVERITY_ERROR : SEVERITY_WARNING, RULE_TOKEN_COUNT,
                                  tokens->table, NONE),
                   "%s, but %s has %s: none for %s; %s", number_counted(tokens->rows, "row").text,
                   name_of_file(tokens), number_counted(vocabulary_count(vocabulary), "token").text,
                   names.data,
                   has_words ? "it may be another model's tokenizer" : "resize the embedding");
    text_free(&names);
    vec_free(&past);
}

static void report(const TokenCheck *tokens, Text *text) {
    health_add(tokens->check, source_finding(SEVERITY_WARNING, RULE_SPECIAL_TOKEN), "%s",
               text_string(text));
    text_free(text);
}

static void add_piece(Text *text, const char *piece) {
    quoted_add(text, piece, strlen(piece));
}

static void push_id(IntVec *ids, int64_t id) {
    if (id >= 0)
        vec_push(ids, (int)MIN(id, INT32_MAX));
}

static void push_ids_of_config(const TokenCheck *tokens, TokenUse use, IntVec *ids) {
    const Meta *stated = tokens_stated(tokens->blueprint, use);
    push_id(ids, setting_as_int(stated, NONE));
    for (const Meta *item = stated ? stated->first : NULL; item; item = item->next)
        push_id(ids, setting_as_int(item, NONE));
}

static void push_ids_of_claims(const Vocabulary *vocabulary, TokenUse use, IntVec *ids) {
    for (int i = 0; i < vocabulary->claims.count; i++)
        if (vocabulary->claims.items[i].use == use)
            push_id(ids, vocabulary->claims.items[i].id);
}

static bool has_id(const IntVec *ids, int id) {
    for (int i = 0; i < ids->count; i++)
        if (ids->items[i] == id)
            return true;
    return false;
}

/* Several ids may end a text, and the tokenizer's need only be among them. generation_config.json
 * decides where generation stops. Nothing reads a config's id for the start when there is a prompt,
 * so there it is enough that one file agrees. */
static void judge_against_ids(const TokenCheck *tokens, const TokenClaim *named, int id) {
    IntVec ids = {0};
    push_ids_of_claims(tokens->vocabulary, named->use, &ids);
    const char *file = ids.count ? GENERATION : CONFIG;
    int shown = ids.count;
    if (!ids.count || named->use == USE_BEGIN)
        push_ids_of_config(tokens, named->use, &ids);
    if (ids.count && !has_id(&ids, id)) {
        Text text = {0};
        ids.count = shown ? shown : ids.count;
        text_addf(&text, "%s is ", token_uses[named->use].key);
        add_piece(&text, named->piece);
        text_addf(&text, " (%d) in %s, but ", id, named->file);
        health_add_tokens(&text, tokens->vocabulary, &ids);
        text_addf(&text, " in %s%s", file,
                  named->use == USE_END ? ", so generation may not stop" : "");
        report(tokens, &text);
    }
    vec_free(&ids);
}

static void judge_named(const TokenCheck *tokens, const TokenClaim *named) {
    int id = vocabulary_lookup_piece(tokens->vocabulary, named->piece, strlen(named->piece));
    if (id == NONE) {
        Text text = {0};
        text_addf(&text, "%s is ", token_uses[named->use].key);
        add_piece(&text, named->piece);
        text_addf(&text, " in %s, but %s has no such token", named->file, name_of_file(tokens));
        report(tokens, &text);
    } else if (named->use != USE_PADDING && tokens_are_generated(tokens->blueprint)) {
        judge_against_ids(tokens, named, id);
    }
}

static void judge_use(const TokenCheck *tokens, TokenUse use) {
    const Vocabulary *vocabulary = tokens->vocabulary;
    const TokenClaim *first = NULL;
    for (int i = 0; i < vocabulary->claims.count; i++) {
        const TokenClaim *claim = &vocabulary->claims.items[i];
        if (claim->use != use || !claim->piece)
            continue;
        if (!first) {
            first = claim;
            judge_named(tokens, claim);
        } else if (!text_equal(first->piece, claim->piece)) {
            Text text = {0};
            text_addf(&text, "%s is ", token_uses[use].key);
            add_piece(&text, first->piece);
            text_addf(&text, " in %s, but ", first->file);
            add_piece(&text, claim->piece);
            text_addf(&text, " in %s", claim->file);
            report(tokens, &text);
        }
    }
}

static void judge_range(const TokenCheck *tokens, TokenUse use) {
    IntVec ids = {0};
    push_ids_of_claims(tokens->vocabulary, use, &ids);
    if (tokens_are_generated(tokens->blueprint))
        push_ids_of_config(tokens, use, &ids);
    int highest = NONE;
    for (int i = 0; i < ids.count; i++)
        highest = MAX(highest, ids.items[i]);
    if (highest >= MAX(tokens->rows, vocabulary_count(tokens->vocabulary)))
        health_add(tokens->check, source_finding(SEVERITY_WARNING, RULE_SPECIAL_TOKEN),
                   "%s is %d, but the model has only %s", token_uses[use].id_key, highest,
                   number_counted(tokens->rows, "token").text);
    vec_free(&ids);
}

/* One finding stands for all, since a list that is shifted disagrees everywhere. */
static void judge_added_ids(const TokenCheck *tokens) {
    const Vocabulary *vocabulary = tokens->vocabulary;
    const TokenClaim *first = NULL;
    int count = 0;
    for (int i = 0; i < vocabulary->claims.count; i++)
        if (vocabulary->claims.items[i].use == USE_ADDED && !count++)
            first = &vocabulary->claims.items[i];
    if (!first)
        return;
    Text text = {0};
    text_addf(&text, "token %lld is ", (long long)first->id);
    add_piece(&text, vocabulary_token(vocabulary, first->id)->piece);
    text_addf(&text, " in %s, but ", name_of_file(tokens));
    add_piece(&text, first->piece);
    text_addf(&text, " in %s", first->file);
    if (count > 1)
        text_addf(&text, "; %s disagree in all", number_counted(count, "id").text);
    report(tokens, &text);
}

static void add_unread(const Check *check, const char *why) {
    health_add(check, source_finding(SEVERITY_WARNING, RULE_UNCHECKED),
               "the tokenizer was not fully checked: %s", why);
}

static bool judge_part(const Check *check, const Blueprint *blueprint, Error *error) {
    int table = vocabulary_may_exist(blueprint->part) ? tokens_embedding(blueprint) : NONE;
    if (table == NONE)
        return true;
    const Vocabulary *vocabulary = vocabulary_of(check->model, blueprint->part, error);
    if (!vocabulary && error->kind != ERROR_MISSING && error->kind != ERROR_CANCELLED)
        add_unread(check, error->text);
    if (!vocabulary)
        return error->kind != ERROR_CANCELLED;
    for (int i = 0; i < vocabulary->problems.count; i++)
        add_unread(check, vocabulary->problems.items[i]);
    int64_t rows = tensor_form(model_tensor(check->model, table))->shape[0];
    TokenCheck tokens = {check, blueprint, vocabulary, table, rows};
    judge_count(&tokens);
    judge_added_ids(&tokens);
    for (TokenUse use = 0; use < USE_ADDED; use++) {
        judge_use(&tokens, use);
        judge_range(&tokens, use);
    }
    if (health_find_untrained(&tokens, error))
        return true;
    add_unread(check, error->text);
    return error->kind != ERROR_CANCELLED;
}

bool health_judge_tokenizers(const Check *check, const Blueprints *parts, Progress *progress,
                             Error *error) {
    Progress *before = progress_adopt(progress);
    bool ok = true;
    for (int i = 0; ok && i < parts->count; i++)
        ok = judge_part(check, parts->items[i], error);
    progress_adopt(before);
    return ok;
}
