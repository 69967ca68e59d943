"""From a function's statements and expressions to code."""

import ast
import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import TYPE_CHECKING, Any

from llvmlite import ir

from recurra.errors import ExportError
from recurra.export.native.python import machine, objects
from recurra.export.native.python.calls import Argument, Caller, Method
from recurra.export.native.python.constants import Static
from recurra.export.native.python.definitions import Definition, Unsupported
from recurra.export.native.python.frames import BIT, Truth, Value
from recurra.kernels.cpu.emit import Code
from recurra.kernels.cpu.values import I64

if TYPE_CHECKING:
    from recurra.export.native.python.compiler import Compiler

# For each operator: what it does at export, its instruction, and its function at run time.
_ARITHMETIC: dict[type, tuple[Any, str, Any]] = {
    ast.Add: (operator.add, "add", objects.add),
    ast.Sub: (operator.sub, "sub", objects.subtract),
    ast.Mult: (operator.mul, "mul", objects.multiply),
    ast.FloorDiv: (operator.floordiv, "udiv", objects.divide),
    ast.Mod: (operator.mod, "urem", objects.remainder),
    ast.BitAnd: (operator.and_, "and_", objects.bit_and),
    ast.BitOr: (operator.or_, "or_", objects.bit_or),
    ast.BitXor: (operator.xor, "xor", None),
    ast.LShift: (operator.lshift, "shl", None),
    ast.RShift: (operator.rshift, "ashr", None),
    ast.Pow: (operator.pow, "", None),
}
_COMPARISONS: dict[type, tuple[Any, str, Any]] = {
    ast.Eq: (operator.eq, "==", objects.equal),
    ast.Lt: (operator.lt, "<", objects.less),
    ast.LtE: (operator.le, "<=", objects.at_most),
    ast.Is: (operator.is_, "==", None),
    ast.In: (operator.contains, "", objects.contains),
}
_NEGATIONS = {ast.NotEq: ast.Eq, ast.IsNot: ast.Is, ast.NotIn: ast.In}
_MIRRORS = {ast.Gt: ast.Lt, ast.GtE: ast.LtE}


class Body(Caller):
    """Writes one function. A variable that is set once, to a `Static`, takes no place at all."""

    def __init__(self, compiler: "Compiler", code: Code, definition: Definition) -> None:
        super().__init__(compiler, code, is_machine=definition.is_machine)
        self._definition = definition
        self._variables: dict[str, Value] = {}
        self._loops: list[tuple[ir.Block, ir.Block]] = []
        self._result, self._end = self.slot(), self.block()

    def write(self, values: Sequence[Value]) -> ir.Value:
        """Write the body for these values of its parameters, and give its result."""
        definition, node = self._definition, self._definition.node
        # A machine function's result may be any bits, which `leave` would take for a value.
        has_region = not (definition.is_run_time or definition.is_machine)
        region = self.run(objects.enter) if has_region else None
        for name in definition.assignments:
            self._variables[name] = self.slot()
            self.put(self._variables[name], Static(None))
        for name, value in zip(definition.signature.parameters, values, strict=True):
            self._bind(name, value)
        self.put(self._result, self.new_list([]) if definition.is_generator else Static(None))
        if isinstance(node, ast.Lambda):
            self._statements([ast.Return(node.body, lineno=node.lineno)])
        else:
            self._statements(node.body)
        self.go_on_at(self._end)
        result = self.get(self._result)
        return result if region is None else self.run(objects.leave, region, result)

    # Statements

    def _statements(self, nodes: Sequence[ast.stmt]) -> bool:
        """Whether they surely jump away, so that what follows need not be in the subset."""
        for node in nodes:
            try:
                if self._statement(node):
                    return True
            except ExportError as error:
                error.add_note(f"  in {self._definition.module}, line {node.lineno}")
                raise
        return False

    def _statement(self, node: ast.stmt) -> bool:
        match node:
            case ast.Expr(ast.Yield(ast.expr() as value)):
                self.run(objects.append, self.get(self._result), self._value(value))
            case ast.Expr(ast.YieldFrom(values)):
                self.run(objects.extend, self.get(self._result), self._value(values))
            case ast.Expr(value):
                self._value(value)
            case ast.Assign([ast.Tuple() as target], ast.Tuple(parts)):
                self._assign(target, list(map(self._value, parts)))
            case ast.Assign(targets, value):
                result = self._value(value)
                for target in targets:
                    self._assign(target, result)
            case ast.AnnAssign(target, _, value):
                if value:
                    self._assign(target, self._value(value))
            case ast.AugAssign(target, sign, value):
                old, more = self._value(target), self._value(value)
                in_place = isinstance(sign, ast.Add) and not self.is_machine
                operate = partial(self.run, objects.add_in_place) if in_place else None
                self._assign(target, (operate or partial(self._arithmetic, sign))(old, more))
            case ast.If(test, body, otherwise):
                branches = (partial(self._statements, nodes) for nodes in (body, otherwise))
                return all(self._branch(self._test(test), *branches))
            case ast.While(test, body, []):
                self.go_on_at(start := self.block())
                self._loops.append((start, done := self.block()))
                self.jump_if(self.negated(self._test(test)), done)
                self._statements(body)
                self.jump(self._loops.pop()[0])
                self.go_on_at(done)
            case ast.For(target, values, body, []):
                self._loop(target, values, partial(self._statements, body))
            case ast.FunctionDef(name):
                self._bind(name, self._function(node))
            case ast.Return(value):
                if value:
                    self.put(self._result, self._value(value))
                self.jump(self._end)
            case ast.Continue() | ast.Break():
                self.jump(self._loops[-1][isinstance(node, ast.Break)])
            case ast.Raise(ast.Call(kind)):
                status = self.compiler.statuses.get(self._value(kind).value, machine.Status.FAILED)
                self.emit_fail(Static(status))
            case _:
                raise Unsupported(f"this {type(node).__name__} is not in the subset")
        return isinstance(node, ast.Return | ast.Continue | ast.Break | ast.Raise)

    def _bind(self, name: str, value: Value) -> None:
        if isinstance(value, Static) and self._definition.assignments[name] == 1:
            self._variables[name] = value
        else:
            self.put(self._variables[name], value)

    def _assign(self, target: ast.expr, value: Value | list[Value]) -> None:
        """A list stands for a tuple that need not be made."""
        if isinstance(value, list) and not isinstance(target, ast.Tuple):
            value = self._whole(value)
        match target:
            case ast.Name(name):
                self._bind(name, value)
            case ast.Attribute(owner, name):
                self.dispatch("set", name, [Argument(self._value(owner)), Argument(value)])
            case ast.Subscript(owner, ast.Slice(start, stop, None)):
                self.run(objects.set_slice, *map(self._value, (owner, start, stop)), value)
            case ast.Subscript(owner, index):
                self.run(objects.set_item, self._value(owner), self._value(index), value)
            case ast.Tuple(targets) if ast.Starred in map(type, targets):
                value, star = self._whole(value), list(map(type, targets)).index(ast.Starred)
                for place, own in enumerate(targets):
                    if isinstance(own, ast.Starred):
                        ends = map(Static, (star, star + 1 - len(targets) or None, None))
                        self._assign(
                            own.value, self.run(list, self.run(objects.get_slice, value, *ends))
                        )
                    else:
                        position = Static(place if place < star else place - len(targets))
                        self._assign(own, self.run(objects.get_item, value, position))
            case ast.Tuple(targets):
                parts = value if isinstance(value, list) else self.unpacked(value, len(targets))
                for own, part in zip(targets, parts, strict=True):
                    self._assign(own, part)
            case _:
                raise Unsupported(f"it cannot assign to a {type(target).__name__}")

    def _whole(self, value: Value | list[Value]) -> Value:
        if not isinstance(value, list):
            return value
        return self.new_tuple([Argument(self._whole(part)) for part in value])

    def _branch(self, truth: Truth, *branches: Callable[[], Any]) -> list[Any]:
        """Write the first for a true condition and the second for a false one, if they can run."""
        if isinstance(truth, bool):
            return [branches[not truth]()]
        results = []
        with self.builder.if_else(truth) as blocks:
            for block, branch in zip(blocks, branches, strict=True):
                with block:
                    results.append(branch())
        return results

    # Loops

    def _loop(self, target: ast.expr, values: ast.expr, body: Callable[[], object]) -> None:
        count, item = self._items(values)
        with self.counting(count) as (index, following, done):
            self._assign(target, item(index))
            self._loops.append((following, done))
            body()
            self._loops.pop()

    def _items(self, node: ast.expr) -> tuple[ir.Value, Callable[[ir.Value], Any]]:
        """How many items an iterable has, and what gives each. Some need no list."""
        b = self.builder
        match node:
            case ast.Call(ast.Name("range"), ends) if len(ends) < 3:
                start, stop = [I64(0), *(self.word(self._value(end)) for end in ends)][-2:]
                return b.sub(stop, start), partial(b.add, start)
            case ast.Call(ast.Name("range"), [first, last, stride]):
                start, stop = (self.word(self._value(end)) for end in (first, last))
                step = I64(size := ast.literal_eval(stride))
                count = b.sdiv(b.add(b.sub(stop, start), I64(size - size // abs(size))), step)
                return count, lambda index: b.add(start, b.mul(index, step))
            case ast.Call(ast.Name("enumerate"), [values]):
                count, item = self._items(values)
                return count, lambda index: [index, item(index)]
            case ast.Call(ast.Name("zip"), columns) if ast.Starred not in map(type, columns):
                counts, items = zip(*map(self._items, columns), strict=True)
                least = reduce(lambda x, y: b.select(b.icmp_signed("<", x, y), x, y), counts)
                return least, lambda index: [item(index) for item in items]
        view = self.run(objects.view, self._value(node))
        return self.run(objects.size, view), partial(self.run, objects.item, view)

    def _each(self, clauses: Sequence[ast.comprehension], body: Callable[[], object]) -> None:
        """Write `body` inside a comprehension's loops and conditions."""
        if not clauses:
            body()
            return

        def inner() -> None:
            tests = [partial(self._test, test) for test in clauses[0].ifs]
            rest = partial(self._each, clauses[1:], body)
            self._branch(self.chain(tests, stops_at=False), rest, lambda: None)

        count, item = self._items(clauses[0].iter)
        names = [node.id for node in ast.walk(clauses[0].target) if isinstance(node, ast.Name)]
        hidden = {name: self._variables[name] for name in names}
        self._variables |= {name: self.slot() for name in names}
        with self.counting(count) as (index, _, _):
            self._assign(clauses[0].target, item(index))
            inner()
        self._variables |= hidden

    def _first(self, name: str, values: ast.GeneratorExp, default: ast.expr | None) -> Value:
        """`any`, `all` or `next`, which stops as soon as it knows."""
        result, done = self.slot(), self.block()

        def body() -> None:
            if name == "next":
                self.put(result, self._value(values.elt))
                self.jump(done)
            else:
                self.put(result, Static(name == "any"))
                truth = self._test(values.elt)
                self.jump_if(truth if name == "any" else self.negated(truth), done)

        self._each(values.generators, body)
        self.put(result, self._value(default) if name == "next" else Static(name == "all"))
        self.go_on_at(done)
        return self.get(result)

    # Expressions

    def _value(self, node: ast.expr | None) -> Value:
        match node:
            case None:
                return Static(None)
            case ast.Constant(value):
                return Static(value)
            case ast.Name(name):
                if name not in self._variables:
                    return Static(self._definition.scope[name])
                found = self._variables[name]
                return found if isinstance(found, Static) else self.get(found)
            case ast.NamedExpr(target, value):
                self._assign(target, result := self._value(value))
                return result
            case ast.Attribute(owner, name):
                return self.attribute(self._value(owner), name)
            case ast.Subscript(owner, ast.Slice(start, stop, step)):
                return self.run(objects.get_slice, *map(self._value, (owner, start, stop, step)))
            case ast.Subscript(owner, index):
                values = self._value(owner), self._value(index)
                return _known(operator.getitem, *values) or self.run(objects.get_item, *values)
            case ast.BinOp(left, sign, right):
                return self._arithmetic(sign, self._value(left), self._value(right))
            case ast.UnaryOp(ast.USub(), value):
                return self._arithmetic(ast.Sub(), Static(0), self._value(value))
            case ast.Compare() | ast.UnaryOp(ast.Not()):
                return self.as_bool(self._test(node))
            case ast.BoolOp(sign, [first, *others]):
                value, rest = (
                    self._value(first),
                    ast.BoolOp(sign, others) if others[1:] else others[0],
                )
                choices: list[Any] = [lambda: value, partial(self._value, rest)]
                return self._choice(
                    self._truth(value), *choices[:: 1 if isinstance(sign, ast.Or) else -1]
                )
            case ast.IfExp(test, yes, no):
                return self._choice(self._test(test), *(partial(self._value, n) for n in (yes, no)))
            case ast.Call(
                ast.Name("any" | "all" | "next" as name), [ast.GeneratorExp() as values, *rest]
            ):
                return self._first(name, values, next(iter(rest), None))
            case ast.Call():
                return self._call(node)
            case ast.Lambda():
                return self._function(node)
            case ast.JoinedStr(parts):
                texts = self.new_tuple([Argument(self._value(part)) for part in parts])
                return self.run("".join, texts)
            case ast.FormattedValue(value, -1, None):
                return self.run(str, self._value(value))
        return self._collection(node)

    def _collection(self, node: ast.expr) -> Value:
        match node:
            case ast.Tuple(items):
                return self.new_tuple(self._arguments(items))
            case ast.List(items):
                return self.new_list(self._arguments(items))
            case ast.Set(items):
                return self.run(set, self.new_tuple(self._arguments(items)))
            case (
                ast.ListComp(item, clauses)
                | ast.GeneratorExp(item, clauses)
                | ast.SetComp(item, clauses)
            ):
                result = self.new_list([])
                self._each(clauses, lambda: self.run(objects.append, result, self._value(item)))
                return self.run(set, result) if isinstance(node, ast.SetComp) else result
            case ast.Dict(keys, values):
                result = self.run(objects.new_dict, Static(machine.DICT))
                for pair in zip(keys, values, strict=True):
                    self.run(objects.put, result, *map(self._value, pair))
                return result
            case ast.DictComp(key, value, clauses):
                result, pair = self._collection(ast.Dict([], [])), (key, value)
                self._each(clauses, lambda: self.run(objects.put, result, *map(self._value, pair)))
                return result
        raise Unsupported(f"this {type(node).__name__} is not in the subset")

    def _arguments(self, nodes: Sequence[ast.expr]) -> list[Argument]:
        arguments = []
        for node in nodes:
            if not isinstance(node, ast.Starred):
                arguments.append(Argument(self._value(node)))
            elif isinstance(value := self._value(node.value), Static):
                arguments += [Argument(Static(each)) for each in value.value]
            else:
                arguments.append(Argument(value, "*"))
        return arguments

    def _call(self, node: ast.Call) -> Value:
        first = []
        if isinstance(node.func, ast.Attribute):
            owner, name = self._value(node.func.value), node.func.attr
            is_known = isinstance(owner, Static)
            callee = self.attribute(owner, name) if is_known else Static(Method(name))
            first = [] if is_known else [Argument(owner)]
        else:
            callee = self._value(node.func)
        arguments = [*first, *self._arguments(node.args)]
        arguments += [Argument(self._value(each.value), each.arg or "") for each in node.keywords]
        return self.call(callee, arguments)

    def _function(self, node: ast.FunctionDef | ast.Lambda) -> Value:
        """It captures the values that its variables have now."""
        own = {argument.arg for argument in node.args.args}
        used = {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}
        captured = sorted(used.intersection(self._variables) - own)
        values = [self._value(ast.Name(name)) for name in captured]
        return self.closure([Static(self._definition.inner(node, captured)), *values])

    def _choice(self, truth: Truth, *choices: Callable[[], Value]) -> Value:
        if isinstance(truth, bool):
            return choices[not truth]()
        result = self.slot()
        self._branch(truth, *(lambda c=choice: self.put(result, c()) for choice in choices))
        return self.get(result)

    def _arithmetic(self, sign: ast.operator, left: Value, right: Value) -> Value:
        at_export, instruction, function = _ARITHMETIC[type(sign)]
        if known := _known(at_export, left, right):
            return known
        if self.is_machine and instruction:
            return getattr(self.builder, instruction)(self.word(left), self.word(right))
        if not function:
            raise Unsupported(f"this {type(sign).__name__} is only for machine functions")
        return self.run(function, left, right)

    # Conditions

    def _truth(self, value: Value) -> Truth:
        if isinstance(value, Static):
            return bool(value.value)
        return self.builder.trunc(self.run(objects.truth, value), BIT)

    def _test(self, node: ast.expr) -> Truth:
        match node:
            case ast.UnaryOp(ast.Not(), operand):
                return self.negated(self._test(operand))
            case ast.BoolOp(sign, values):
                tests = [partial(self._test, value) for value in values]
                return self.chain(tests, stops_at=isinstance(sign, ast.Or))
            case ast.IfExp(test, yes, no):
                choices = (lambda own=own: self.as_bool(self._test(own)) for own in (yes, no))
                chosen = self._choice(self._test(test), *choices)
                return (
                    chosen.value if isinstance(chosen, Static) else self.builder.trunc(chosen, BIT)
                )
            case ast.Compare(first, signs, others):
                values = [self._value(first)]

                def link(sign: ast.cmpop, other: ast.expr) -> Truth:
                    values.append(self._value(other))
                    return self._comparison(type(sign), *values[-2:])

                links = [partial(link, *pair) for pair in zip(signs, others, strict=True)]
                return self.chain(links, stops_at=False)
        return self._truth(self._value(node))

    def _comparison(self, sign: type, left: Value, right: Value) -> Truth:
        if sign in _NEGATIONS:
            return self.negated(self._comparison(_NEGATIONS[sign], left, right))
        if sign in _MIRRORS or sign is ast.In:
            sign, left, right = _MIRRORS.get(sign, sign), right, left
        at_export, instruction, function = _COMPARISONS[sign]
        if known := _known(at_export, left, right):
            return bool(known.value)
        if instruction and (self.is_machine or not function):
            return self.builder.icmp_signed(instruction, self.word(left), self.word(right))
        return self.builder.trunc(self.run(function, left, right), BIT)


def _known(operate: Callable[[Any, Any], Any], left: Value, right: Value) -> Static | None:
    if isinstance(left, Static) and isinstance(right, Static):
        return Static(operate(left.value, right.value))
    return None
