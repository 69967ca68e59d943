"""The smallest export: a function that adds a number. It takes no time to compile."""

from recurra.export.native.job import Job
from recurra.kernels.cpu.emit import CInt, Size
from recurra.kernels.cpu.values import Int


class Adding(Job):
    """Its source adds 1. The export adds `number`, or crashes if that is None."""

    interface = "adding 1"
    node_probe = "(add, samples) => samples.map((n) => add(n))"
    warnings = ("Subtraction does not travel.",)

    def __init__(self, number, output, _int8):
        super().__init__(output)
        self.number = number

    def emit(self, module):
        with module.function("add", Size, result=CInt) as code:
            given: Int = code.arguments[0]
            crashes = self.number is None
            code.result = (given - 8).as_pointer().integer(0) if crashes else given + self.number
        return {f"{self.output.prefix}_add": code}

    def companions(self):
        if not self.output.is_wasm:
            return {".h": f"int {self.output.prefix}_add(unsigned long);\n"}
        load = "export default async (source) => (await instantiate(source)).exports.recurra_add;"
        return {".mjs": self.filled("instantiate.mjs") + load, ".d.mts": ""}

    def samples(self):
        return [0, 41]

    @staticmethod
    def library_probe(library, prefix, samples):
        return list(map(library[f"{prefix}_add"], samples))

    def difference(self, results):
        return None if results == [1, 42] else f"it gave {results}."
