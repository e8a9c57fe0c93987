"""Approximate type inference: what the `x` of `x.attribute` or `x(keyword=...)` may be, as names."""

from collections.abc import Iterator

from yolo_edu.course.migration.scopes import Node, Program, get_imported_name, is_attribute, iterate_names

ANY_RECEIVER = "*"
MAX_DEPTH = 8  # of assignments to follow


def list_receivers(program: Program, expression: Node) -> list[str]:
    """Return the names that describe the expression ending in `expression`, the most reliable first.

    After `run = train(...)`, `run` gives ["train", "run", "*"], and `run.steps[0]` gives ["steps", "*"].
    Another library's object gives [], and an instance of the notebook's own class gives only its bases.
    """
    receivers = []
    for depth in range(MAX_DEPTH):
        if (name := _find_last_name(expression)) is None:
            break
        if is_attribute(name):
            if name.value == "__init__":
                expression = name.parent.get_previous_sibling()
                continue
            if _is_third_party(program, name):
                return []
            receivers.append(name.value)
            break
        binding = program.find_binding(name)
        definition = binding and binding.get_definition()
        if name.value in ("self", "super") and (class_node := name.search_ancestor("classdef")):
            return list(iterate_bases(program, class_node))
        if imported := get_imported_name(binding):
            if _is_third_party(program, name):
                return []
            receivers.append(imported.rpartition(".")[2])
            break
        if definition and definition.type == "classdef":
            return list(iterate_bases(program, definition))
        if definition and definition.type == "funcdef" and depth == 0:
            return [ANY_RECEIVER]
        receivers.append(name.value)
        if not definition or (expression := _get_assigned_value(binding, definition)) is None:
            break
    return [*reversed(receivers), ANY_RECEIVER]


def iterate_bases(program: Program, class_node: Node) -> Iterator[str]:
    """Yield the names of the `yolo_edu` classes from which `class_node` inherits."""
    bases = class_node.get_super_arglist()
    for name in iterate_names(bases) if bases else ():
        binding = None if is_attribute(name) else program.find_binding(name)
        definition = binding and binding.get_definition()
        if definition and definition.type == "classdef":
            if program.get_position(definition) < program.get_position(class_node):
                yield from iterate_bases(program, definition)
        elif not _is_third_party(program, name):
            yield (get_imported_name(binding) or name.value).rpartition(".")[2]


def is_module_attribute(program: Program, name: Node) -> bool:
    """Return whether `name` follows an imported, lowercase dotted name, as in `figures.rates`."""
    while is_attribute(name):
        name = name.get_previous_leaf().get_previous_leaf()
        if name is None or name.type != "name" or not name.value.islower():
            return False
    return get_imported_name(program.find_binding(name)) is not None


def _find_last_name(node: Node | None) -> Node | None:
    """Return the `steps` of `run.steps[0]`: the last identifier outside any call or subscript."""
    while node is not None and node.type != "name":
        if node.type == "trailer" and node.children[0] != ".":
            node = node.get_previous_sibling()
        elif node.type in ("trailer", "atom_expr", "power"):
            node = node.children[-1]
        else:
            return None
    return node


def _get_assigned_value(binding: Node, definition: Node) -> Node | None:
    """Return the value or iterable that `binding` is assigned from, unless it is unpacked."""
    if binding.parent is definition:
        if definition.type == "expr_stmt":
            return definition.get_rhs()
        if definition.type in ("for_stmt", "sync_comp_for"):
            return definition.children[3]
    return definition.annotation if definition.type == "param" else None


def _is_third_party(program: Program, name: Node) -> bool:
    """Return whether `name`, or the start of its attribute chain, is imported from another library."""
    if name.parent.type == "trailer" and is_attribute(name):
        name = name.parent.parent.get_first_leaf()
    imported = get_imported_name(program.find_binding(name)) if name.type == "name" else None
    return imported is not None and imported.partition(".")[0] != "yolo_edu"
