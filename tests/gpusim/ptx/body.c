/* Functions, scopes, labels and control flow. */
#include "machine/effects.h"
#include "ptx/decoder.h"

enum { MAX_CALL_DEPTH = 16, MAX_ARGUMENTS = 64 };

#define RETURN_LABEL "ret" /* ends each inlined function; PTX cannot use the name itself */

static void decode_scope(decoder *self);

void emit(decoder *self, instruction op) {
    op.guard = self->statement.guard;
    op.guard_negated = self->statement.guard_negated;
    op.opcode = self->statement.opcode;
    op.origin = self->statement.origin;
    op.inlined_at = self->statement.inlined_at;
    self->statement.opcode = NULL;
    APPEND(self->kernel->code, op);
}

static uint32_t position(const decoder *self) {
    return (uint32_t)self->kernel->code.count;
}

static void emit_branch(decoder *self, token target) {
    APPEND(self->branches, (label){target, position(self), self->input});
    emit(self, (instruction){.flow = FLOW_BRANCH});
}

static const label *find_label(const decoder *self, size_t first, token name) {
    for (size_t i = self->labels.count; i-- > first;) {
        if (same_token(self->labels.items[i].name, name)) {
            return &self->labels.items[i];
        }
    }
    return NULL;
}

/* How much had been declared when a scope opened. */
typedef struct {
    size_t symbols, labels, branches;
} scope;

static scope open_scope(const decoder *self) {
    return (scope){self->symbols.count, self->labels.count, self->branches.count};
}

/* Branches to labels of an outer scope stay open. */
static void close_scope(decoder *self, scope opened) {
    size_t open = opened.branches;
    for (size_t i = opened.branches; i < self->branches.count; i++) {
        label branch = self->branches.items[i];
        const label *target = find_label(self, opened.labels, branch.name);
        if (target) {
            self->kernel->code.items[branch.position].target = target->position;
        } else {
            self->branches.items[open++] = branch;
        }
    }
    self->branches.count = open;
    self->labels.count = opened.labels;
    while (self->symbols.count > opened.symbols) {
        free(self->symbols.items[--self->symbols.count].slots);
    }
}

typedef struct {
    uint64_t addresses[MAX_ARGUMENTS]; /* the result's first, if there is one */
    int count, bound;
} argument_list;

static void read_arguments(decoder *self, argument_list *arguments) {
    while (!accept_token(&self->input, ")")) {
        const symbol *argument = find_symbol(self, next_token(&self->input));
        if (!argument || argument->slots || arguments->count == MAX_ARGUMENTS) {
            unsupported_ptx(&self->input, "an argument that is not a .param");
        }
        arguments->addresses[arguments->count++] = argument->address;
        accept_token(&self->input, ",");
    }
}

/* Reads a list of parameters, if one is next. A kernel's take new room; a function's are other
 * names for the caller's `arguments`. */
static void read_parameters(decoder *self, argument_list *arguments) {
    if (!accept_token(&self->input, "(")) {
        return;
    }
    while (!accept_token(&self->input, ")")) {
        expect_token(&self->input, ".param");
        declaration declared = read_declaration(&self->input);
        if (!arguments) {
            declare_variable(self, SPACE_PARAMETER, declared);
        } else if (arguments->bound < arguments->count) {
            uint64_t address = arguments->addresses[arguments->bound++];
            APPEND(self->symbols,
                   (symbol){.name = declared.name, .space = SPACE_ARGUMENT, .address = address});
        }
        accept_token(&self->input, ",");
    }
}

static void read_attributes(decoder *self) {
    while (!accept_token(&self->input, "{")) {
        token word = next_token(&self->input);
        if (token_is(word, ".maxntid")) {
            self->kernel->max_threads = read_count(&self->input);
            while (accept_token(&self->input, ",")) {
                self->kernel->max_threads *= read_count(&self->input);
            }
        } else if (token_is(word, ".minnctapersm") || token_is(word, ".maxnreg")) {
            read_count(&self->input);
        } else if (!token_is(word, ".noreturn")) {
            unsupported_ptx(&self->input, "an unknown attribute");
        }
    }
}

static void decode_function(decoder *self, const ptx_function *function, argument_list *arguments) {
    lexer resume = self->input;
    scope opened = open_scope(self);
    self->input = function->header;
    read_parameters(self, arguments);
    next_token(&self->input);
    read_parameters(self, arguments);
    read_attributes(self);
    decode_scope(self);
    APPEND(self->labels, (label){token_of(RETURN_LABEL), position(self), self->input});
    close_scope(self, opened);
    self->input = resume;
}

static bool decode_end(decoder *self, mnemonic *name) {
    bool exits = token_is(name->opcode, "exit");
    emit(self, (instruction){.flow = exits ? FLOW_EXIT : FLOW_EFFECT, .execute = execute_trap});
    return true;
}

static bool decode_call(decoder *self, mnemonic *name) {
    take(name, "uni");
    argument_list arguments = {0};
    if (accept_token(&self->input, "(")) {
        read_arguments(self, &arguments);
        expect_token(&self->input, ",");
    }
    token callee = next_token(&self->input);
    if (accept_token(&self->input, ",")) {
        expect_token(&self->input, "(");
        read_arguments(self, &arguments);
    }
    if (token_is(callee, "__assertfail")) {
        return decode_end(self, name);
    }
    const ptx_function *function = find_function(self->module, callee);
    if (!function || self->statement.guard || self->call_depth == MAX_CALL_DEPTH) {
        unsupported_ptx(&(lexer){callee.text}, "an external, indirect, guarded or recursive call");
    }
    self->call_depth++;
    decode_function(self, function, &arguments);
    self->call_depth--;
    return true;
}

/* A jump table becomes a chain of comparisons. */
static bool decode_indexed_branch(decoder *self, mnemonic *name) {
    take(name, "uni");
    slot index = read_source(self, false), matches = new_slot(self, false);
    expect_token(&self->input, ",");
    const label *table = find_label(self, 0, next_token(&self->input));
    if (!table || self->statement.guard) {
        unsupported_ptx(&self->input, "an unknown or guarded jump table");
    }
    lexer targets = table->after;
    expect_token(&targets, ".branchtargets");
    for (uint64_t i = 0; i == 0 || accept_token(&targets, ","); i++) {
        emit_lanewise(self, "setp.eq.u32", matches, index, constant_slot(self, i, false));
        self->statement.guard = matches;
        emit_branch(self, next_token(&targets));
        self->statement.guard = SLOT_NONE;
    }
    return take(name, "idx");
}

static bool decode_branch(decoder *self, mnemonic *name) {
    take(name, "uni");
    bool returns = token_is(name->opcode, "ret");
    emit_branch(self, returns ? token_of(RETURN_LABEL) : next_token(&self->input));
    return true;
}

static statement_decoder *decoder_for(token opcode) {
    static const opcode_rule control_rules[] = {
        {"bra", decode_branch},
        {"ret", decode_branch},
        {"brx", decode_indexed_branch},
        {"call", decode_call},
        {"exit", decode_end},
        {"trap", decode_end},
        {0},
    };
    const opcode_rule *tables[] = {control_rules, memory_rules, cooperative_rules};
    for (size_t i = 0; i < FT_COUNT(tables); i++) {
        for (const opcode_rule *rule = tables[i]; rule->opcode; rule++) {
            if (token_is(opcode, rule->opcode)) {
                return rule->decode;
            }
        }
    }
    return decode_lanewise;
}

/* One lasting copy of each opcode. */
static const char *intern(token word) {
    static LIST(char *) known;
    for (size_t i = 0; i < known.count; i++) {
        if (token_is(word, known.items[i])) {
            return known.items[i];
        }
    }
    APPEND(known, must_have(strndup(word.text, (size_t)word.length)));
    return known.items[known.count - 1];
}

static void decode_instruction(decoder *self, token word) {
    self->statement.guard = SLOT_NONE;
    self->statement.guard_negated = false;
    if (token_is(word, "@")) {
        self->statement.guard_negated = accept_token(&self->input, "!");
        self->statement.guard = read_result(self).place;
        word = next_token(&self->input);
    }
    mnemonic name = split_mnemonic(word);
    self->statement.opcode = intern(name.opcode);
    if (!decoder_for(name.opcode)(self, &name) || name.count > 0) {
        unsupported_ptx(&(lexer){word.text}, "an unknown instruction");
    }
    expect_token(&self->input, ";");
}

/* A line inside an inlined function comes after the line in the kernel that it is inlined at. */
static void read_location(decoder *self) {
    instruction *statement = &self->statement;
    source_line place = {.file = find_file(self->module, read_count(&self->input))};
    place.line = (int)read_count(&self->input);
    read_count(&self->input);
    if (!accept_token(&self->input, ",")) {
        statement->inlined_at = (source_line){0};
    } else {
        statement->inlined_at =
            statement->inlined_at.file ? statement->inlined_at : statement->origin;
        skip_line(&self->input);
    }
    if (place.line > 0) {
        statement->origin = place;
    }
}

static void decode_directive(decoder *self, token word) {
    if (token_is(word, ".loc")) {
        read_location(self);
        return;
    }
    if (token_is(word, ".pragma") || token_is(word, ".branchtargets")) {
        skip_statement(&self->input);
        return;
    }
    if (token_is(word, ".reg")) {
        declare_registers(self);
    } else if (token_is(word, ".shared")) {
        declare_variable(self, SPACE_SHARED, read_declaration(&self->input));
    } else if (token_is(word, ".local")) {
        declare_variable(self, SPACE_LOCAL, read_declaration(&self->input));
    } else if (token_is(word, ".param")) {
        declare_variable(self, SPACE_ARGUMENT, read_declaration(&self->input));
    } else {
        unsupported_ptx(&self->input, "an unknown directive");
    }
    expect_token(&self->input, ";");
}

/* From after an opening brace to after its closing one. */
static void decode_scope(decoder *self) {
    scope opened = open_scope(self);
    for (token word; !token_is(word = next_token(&self->input), "}");) {
        if (token_is(word, "{")) {
            decode_scope(self);
        } else if (*word.text == '.') {
            decode_directive(self, word);
        } else if (accept_token(&self->input, ":")) {
            APPEND(self->labels, (label){word, position(self), self->input});
        } else if (!token_is(word, ";")) {
            decode_instruction(self, word);
        }
    }
    close_scope(self, opened);
}

program *decode_kernel(const ptx_module *module, const char *name) {
    const ptx_function *function = find_function(module, token_of(name));
    if (!function) {
        fault("the embedded PTX has no kernel %s", name);
    }
    program *kernel = copy_of(&(program){.slots = FIXED_SLOTS, .shared_grain = 4}, sizeof *kernel);
    decoder self = {.module = module, .kernel = kernel, .dynamic_alignment = 4};
    self.dynamic_start[0] = new_slot(&self, false);
    self.dynamic_start[1] = new_slot(&self, true);
    decode_function(&self, function, NULL);
    if (self.branches.count > 0) {
        unsupported_ptx(&self.branches.items[0].after, "an unknown label");
    }
    APPEND(kernel->code, (instruction){.flow = FLOW_EXIT});
    place_dynamic_shared(&self);
    kernel->local_bytes = (uint32_t)round_up(kernel->local_bytes, 8);

    free(self.symbols.items);
    free(self.module_shared.items);
    free(self.labels.items);
    free(self.branches.items);
    return kernel;
}
