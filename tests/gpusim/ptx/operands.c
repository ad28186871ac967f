/* Names, and the slots and addresses that they stand for. */
#include <ctype.h>

#include "ptx/decoder.h"

slot new_slot(decoder *self, bool wide) {
    slot place = self->kernel->slots;
    self->kernel->slots += wide ? 2 : 1;
    return place;
}

slot constant_slot(decoder *self, uint64_t value, bool wide) {
    program *kernel = self->kernel;
    for (size_t i = 0; i < kernel->constants.count; i++) {
        if (kernel->constants.items[i].value == value && kernel->constants.items[i].wide == wide) {
            return kernel->constants.items[i].place;
        }
    }
    slot place = new_slot(self, wide);
    APPEND(kernel->constants, (constant){place, wide, value});
    return place;
}

/* Takes `declared` from the end of a space that has `used` bytes so far. */
static uint32_t reserve(uint32_t *used, declaration declared) {
    uint32_t offset = (uint32_t)round_up(*used, declared.alignment);
    *used = offset + declared.size;
    return offset;
}

static uint32_t reserve_shared(decoder *self, declaration declared) {
    uint32_t on_hardware = reserve(&self->kernel->static_shared_bytes, declared);
    uint32_t address = (uint32_t)round_up(self->shared_end, SHARED_GAP) + SHARED_GAP;
    address += on_hardware % SHARED_GAP;
    self->shared_end = address + declared.size;
    APPEND(self->kernel->shared_variables, (extent){address, declared.size});
    return address;
}

void place_dynamic_shared(decoder *self) {
    program *kernel = self->kernel;
    kernel->dynamic_shared_start =
        reserve_shared(self, (declaration){.alignment = self->dynamic_alignment});
    for (int wide = 0; wide < 2; wide++) {
        APPEND(kernel->constants,
               (constant){self->dynamic_start[wide], wide, kernel->dynamic_shared_start});
    }
}

void declare_variable(decoder *self, state_space space, declaration declared) {
    program *kernel = self->kernel;
    uint32_t address;
    if (space == SPACE_SHARED) {
        address = reserve_shared(self, declared);
    } else if (space == SPACE_PARAMETER) {
        address = reserve(&kernel->parameter_bytes, declared);
        APPEND(kernel->parameters, (extent){address, declared.size});
    } else {
        address = reserve(&kernel->local_bytes, declared);
    }
    APPEND(self->symbols, (symbol){.name = declared.name, .space = space, .address = address});
}

void declare_registers(decoder *self) {
    bool is_predicate = token_is(peek_token(&self->input), ".pred");
    declaration declared = read_declaration(&self->input);
    for (token name = declared.name;; name = next_token(&self->input)) {
        symbol registers = {
            .name = name, .wide = declared.element_size == 8, .is_predicate = is_predicate};
        if (accept_token(&self->input, "<")) {
            registers.count = read_count(&self->input);
            expect_token(&self->input, ">");
        }
        registers.slots = zeroed(MAX(registers.count, 1) * sizeof(slot));
        APPEND(self->symbols, registers);
        if (!accept_token(&self->input, ",")) {
            return;
        }
    }
}

/* "%r12" is "%r" and 12. */
static token split_number(token name, uint32_t *number) {
    token stem = name;
    while (stem.length > 0 && isdigit((unsigned char)stem.text[stem.length - 1])) {
        stem.length--;
    }
    *number = stem.length < name.length ? (uint32_t)strtoul(name.text + stem.length, NULL, 10)
                                        : UINT32_MAX;
    return stem;
}

const symbol *find_symbol(const decoder *self, token name) {
    uint32_t number;
    token stem = split_number(name, &number);
    for (size_t i = self->symbols.count; i-- > 0;) {
        const symbol *known = &self->symbols.items[i];
        if (known->count ? number < known->count && same_token(known->name, stem)
                         : same_token(known->name, name)) {
            return known;
        }
    }
    return NULL;
}

static slot special_register(token name) {
    static const char *const names[] = {
        "%tid.x",       "%tid.y",       "%tid.z",       "%ntid.x",      "%ntid.y",
        "%ntid.z",      "%ctaid.x",     "%ctaid.y",     "%ctaid.z",     "%nctaid.x",
        "%nctaid.y",    "%nctaid.z",    "%laneid",      "%warpid",      "%lanemask_eq",
        "%lanemask_lt", "%lanemask_le", "%lanemask_gt", "%lanemask_ge", "%dynamic_smem_size"};
    _Static_assert(FT_COUNT(names) == FIXED_SLOTS - SLOT_TID, "one name for each slot");
    for (slot i = 0; i < FT_COUNT(names); i++) {
        if (token_is(name, names[i])) {
            return SLOT_TID + i;
        }
    }
    return SLOT_NONE;
}

/* Reads a register if one is next; otherwise gives SLOT_NONE. */
static operand accept_register(decoder *self) {
    token name = peek_token(&self->input);
    const symbol *known = find_symbol(self, name);
    operand found = {known ? SLOT_NONE : special_register(name), false};
    if (known && known->slots) {
        uint32_t number = 0;
        if (known->count) {
            split_number(name, &number);
        }
        if (!known->slots[number]) {
            known->slots[number] = new_slot(self, known->wide);
        }
        found = (operand){known->slots[number], known->wide};
    }
    if (found.place) {
        next_token(&self->input);
    }
    return found;
}

/* A shared variable of the module takes room only in the kernels that name it. */
static uint64_t module_shared_address(decoder *self, declaration declared) {
    for (size_t i = 0; i < self->module_shared.count; i++) {
        if (same_token(self->module_shared.items[i].name, declared.name)) {
            return self->module_shared.items[i].address;
        }
    }
    uint32_t address = reserve_shared(self, declared);
    APPEND(self->module_shared, (symbol){.name = declared.name, .address = address});
    return address;
}

/* A variable's address is `base`, which may be SLOT_NONE, plus `offset`. */
typedef struct {
    state_space space;
    slot base;
    uint64_t offset;
} variable_address;

static variable_address read_variable(decoder *self, bool wide) {
    token name = next_token(&self->input);
    const symbol *known = find_symbol(self, name);
    if (known) {
        return (variable_address){known->space, SLOT_NONE, known->address};
    }
    const ptx_variable *variable = find_variable(self->module, name);
    if (!variable) {
        unsupported_ptx(&self->input, "an unknown operand");
    }
    if (variable->space == SPACE_GLOBAL) {
        return (variable_address){SPACE_GLOBAL, SLOT_NONE, variable->address};
    }
    if (variable->declared.size > 0) {
        return (variable_address){SPACE_SHARED, SLOT_NONE,
                                  module_shared_address(self, variable->declared)};
    }
    self->dynamic_alignment = MAX(self->dynamic_alignment, variable->declared.alignment);
    return (variable_address){SPACE_SHARED, self->dynamic_start[wide], 0};
}

operand read_result(decoder *self) {
    operand result = accept_token(&self->input, "_") ? (operand){new_slot(self, true), false}
                                                     : accept_register(self);
    if (!result.place) {
        unsupported_ptx(&self->input, "a result that is not a register");
    }
    return result;
}

static slot derive(decoder *self, const char *operation, slot source) {
    slot result = new_slot(self, false);
    emit_lanewise(self, operation, result, source, SLOT_NONE);
    return result;
}

slot read_source(decoder *self, bool wide) {
    if (accept_token(&self->input, "!")) {
        return derive(self, "not.pred", read_result(self).place);
    }
    if (at_number(&self->input)) {
        return constant_slot(self, read_literal(&self->input, wide), wide);
    }
    if (accept_token(&self->input, "WARP_SZ")) {
        return constant_slot(self, LANES, wide);
    }
    operand source = accept_register(self);
    if (!source.place) {
        variable_address address = read_variable(self, wide);
        return address.base ? address.base : constant_slot(self, address.offset, wide);
    }
    if (wide && !source.wide) {
        unsupported_ptx(&self->input, "a narrow register in place of a wide one");
    }
    return source.wide && !wide ? derive(self, "low.b64", source.place) : source.place;
}

slot next_source(decoder *self, bool wide) {
    expect_token(&self->input, ",");
    return read_source(self, wide);
}

bool read_results(decoder *self, slot *places, int count) {
    bool braced = accept_token(&self->input, "{"), wide = false;
    for (int i = 0; i < count; i++) {
        if (i > 0) {
            expect_token(&self->input, ",");
        }
        operand result = read_result(self);
        places[i] = result.place;
        wide |= result.wide;
    }
    if (braced) {
        expect_token(&self->input, "}");
    }
    return wide;
}

void read_sources(decoder *self, slot *places, int count, bool wide) {
    bool braced = accept_token(&self->input, "{");
    for (int i = 0; i < count; i++) {
        places[i] = i > 0 ? next_source(self, wide) : read_source(self, wide);
    }
    if (braced) {
        expect_token(&self->input, "}");
    }
}

void read_address(decoder *self, instruction *op) {
    expect_token(&self->input, "[");
    operand base = accept_register(self);
    uint64_t offset = 0;
    if (!base.place && at_number(&self->input)) {
        offset = read_literal(&self->input, true);
    } else if (!base.place) {
        variable_address address = read_variable(self, true);
        op->space = address.space;
        base = (operand){address.base, true};
        offset = address.offset;
    }
    if (accept_token(&self->input, "+")) {
        offset += read_literal(&self->input, true);
    }
    expect_token(&self->input, "]");
    op->base = base.place ? base.place : constant_slot(self, 0, true);
    op->wide_base = base.wide || !base.place;
    op->offset = (int64_t)offset;
}
