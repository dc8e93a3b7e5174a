// Functions in each state that the link register can be in. It is never run.
.macro function name
    .globl \name
    .type \name, %function
\name:
.endm

function caller
    bl framed
    bl bare
    ret
    .size caller, . - caller

function framed
    .cfi_startproc
    stp x29, x30, [sp, -16]!
    .cfi_def_cfa_offset 16
    .cfi_offset x29, -16
    .cfi_offset x30, -8
    mov x29, sp
    nop
    bl leaf
    ldp x29, x30, [sp], 16
    .cfi_def_cfa_offset 0
    .cfi_restore x29
    .cfi_restore x30
    ret
    .cfi_endproc
    .size framed, . - framed

function leaf
    .cfi_startproc
    nop
    ret
    .cfi_endproc
    .size leaf, . - leaf

function bare
    nop
    ret
    .size bare, . - bare
