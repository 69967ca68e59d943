"""Running generated code for another processor, as a Linux program under qemu-user."""

import shutil
import subprocess

import numpy as np
import pytest

from recurra.kernels.cpu import jit

# How a program maps its standard input, shared and at a fixed address; makes a call; and exits.
_ASSEMBLY = {
    "aarch64": (
        "ldr x0, ={address}; ldr x1, ={size}; mov x2, 3; mov x3, 17; mov x4, 0; mov x5, 0;"
        "mov x8, 222; svc 0",
        "ldr x0, ={table}; bl {name}",
        "mov x0, 0; mov x8, 93; svc 0",
    ),
    "x86_64": (
        "mov ${address}, %rdi; mov ${size}, %rsi; mov $3, %rdx; mov $17, %r10; mov $0, %r8;"
        "mov $0, %r9; mov $9, %rax; syscall",
        "mov ${table}, %rdi; call {name}",
        "mov $0, %rdi; mov $60, %rax; syscall",
    ),
}


class Arena:
    """Memory that an emulated program sees at the same address, so pointers into it hold."""

    def __init__(self, path, size=2**22):
        self.path, self.size, self._used = path, size, 0
        self._bytes = np.memmap(path, np.uint8, "w+", shape=size)
        self.address = self._bytes.ctypes.data

    def put(self, values):
        """A copy of an array."""
        values = np.asarray(values)
        own = np.ndarray(values.shape, values.dtype, self._bytes, self._used)
        own[...] = values
        self._used += values.nbytes // 64 * 64 + 128
        return own

    def run_here(self, module, calls):
        """Call each of the module's functions, by name, with the address of an array."""
        library = jit.Library(module)
        for name, table in calls:
            library.function(name)(table.ctypes.data)

    def emulate(self, module, calls, cpu, archive=None):
        """The same under `qemu -cpu`. Without that or binutils, the test is skipped.

        An `archive` that was linked from the module takes the place of its object code.
        """
        machine = module.target.triple.partition("-")[0]
        qemu, *tools = f"qemu-{machine}", f"{machine}-linux-gnu-as", f"{machine}-linux-gnu-ld"
        if not all(map(shutil.which, [qemu, *tools])):
            pytest.skip(f"needs {qemu} and binutils for {machine}")
        (assembler, linker), (mapping, call, leave) = tools, _ASSEMBLY[machine]
        lines = [
            ".global _start; _start:",
            mapping.format(address=self.address, size=self.size),
            *(call.format(name=name, table=table.ctypes.data) for name, table in calls),
            leave,
            ".global sched_yield; sched_yield: ret\n",
        ]
        start, code, program = map(self.path.with_name, ("start.o", "code.o", "program"))
        code.write_bytes(archive or jit.object_code(module))
        subprocess.run([assembler, "-o", start], input="\n".join(lines), text=True, check=True)
        subprocess.run([linker, "-static", start, code, "-o", program], check=True)
        with self.path.open("r+b") as memory:
            subprocess.run([qemu, "-cpu", cpu, program], stdin=memory, check=True, timeout=60)
