/* What an ELF executable's headers say of how it is linked. */
#pragma once

#include "cli/launch/program.h"

/* PROGRAM_OTHER for any other file, and on a system whose programs are not ELF. */
ProgramKind elf_kind(int descriptor);
