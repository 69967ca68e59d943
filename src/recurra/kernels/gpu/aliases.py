"""A plan copies inputs in and their gradients out. cuBLAS can use them where they lie."""

from dataclasses import replace

from recurra.kernels.buffers import Buffer, Kind, Pass, Product, Region, Stage, View
from recurra.kernels.plan import Plan


def without_copies(plan: Plan) -> Plan:
    """The plan with the caller's buffers in the place of those that only repeat them."""
    aliases: dict[Buffer, Buffer] = {}
    for source, target in _copies(plan.forward.before):
        if source.kind is Kind.INPUT:
            aliases[target] = source
    after = plan.backward.after if plan.backward else ()
    products = {stage.target.buffer for stage in after if isinstance(stage, Product)}
    for source, target in _copies(after):
        if source in products and source.kind is Kind.BLOCK and target.kind is Kind.TOKEN:
            aliases.setdefault(source, target)

    def moved(view: View) -> View:
        return replace(view, buffer=aliases.get(view.buffer, view.buffer))

    def restaged(stages: tuple[Stage, ...]) -> tuple[Stage, ...]:
        kept: list[Stage] = []
        for stage in stages:
            if not isinstance(stage, Region):
                kept.append(
                    replace(stage, target=moved(stage.target), operand=moved(stage.operand))
                )
                continue
            region = replace(stage, loads=tuple(map(moved, stage.loads)))
            stores = [(moved(view), node) for view, node in stage.stores]
            if needed := tuple((v, node) for v, node in stores if _loaded(region, node) != v):
                kept.append(replace(region, stores=needed))
        return tuple(kept)

    def swept(sweep: Pass) -> Pass:
        before, step, after = map(restaged, (sweep.before, sweep.step, sweep.after))
        return Pass(before, step, after, sweep.carried)

    gradients = tuple(
        replace(gradient, terms=tuple(tuple(map(moved, term)) for term in gradient.terms))
        for gradient in plan.gradients
    )
    return Plan(plan.graph, swept(plan.forward), plan.backward and swept(plan.backward), gradients)


def _loaded(region: Region, position: int) -> View | None:
    node = region.nodes[position]
    return region.loads[int(str(node.label))] if node.op == "load" else None


def _copies(stages: tuple[Stage, ...]) -> list[tuple[Buffer, Buffer]]:
    """The source and target of each plain copy of a whole buffer."""
    return [
        (source.buffer, target.buffer)
        for stage in stages
        if isinstance(stage, Region)
        for target, node in stage.stores
        if (source := _loaded(stage, node))
        and source.buffer.width == source.width == target.width == target.buffer.width
    ]
