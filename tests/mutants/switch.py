"""Rewrites a Rust file so that it holds many mutants, each behind its number."""

from dataclasses import dataclass
from typing import Any

import tree_sitter_rust
from tree_sitter import Language, Node, Parser

ON = "mootlog_base::mutant::is_on"
COMPARISONS = {"==", "!=", "<", ">", "<=", ">="}


@dataclass
class Mutant:
    """One entry of `cargo mutants --list --json`."""

    number: int
    entry: dict[str, Any]

    @property
    def name(self) -> str:
        return str(self.entry["name"])


class Rewriter:
    def __init__(self, source: str, mutants: list[Mutant]) -> None:
        self.source = source.encode()
        self.root = Parser(Language(tree_sitter_rust.language())).parse(self.source).root_node
        self.lines = source.split("\n")
        self.at: dict[int, list[Mutant]] = {}
        self.placed: set[int] = set()
        for mutant in mutants:
            if node := self.locate(mutant):
                self.at.setdefault(node.id, []).append(mutant)
                self.placed.add(mutant.number)

    def locate(self, mutant: Mutant) -> Node | None:
        """The node that is rewritten. Code inside a macro's arguments has none."""
        # A function that hides its return type cannot return a second type.
        if mutant.entry["genre"] == "FnValue" and "impl " in mutant.entry["function"]["return_type"]:
            return None
        start = mutant.entry["span"]["start"]
        point = (start["line"] - 1, len(self.lines[start["line"] - 1][: start["column"] - 1].encode()))
        node = self.root.descendant_for_point_range(point, (point[0], point[1] + 1))
        kinds = {
            "FnValue": ["function_item"],
            "BinaryOperator": ["binary_expression", "compound_assignment_expr", "let_chain"],
            "UnaryOperator": ["unary_expression"],
            "MatchArm": ["match_pattern"],
            "MatchArmGuard": ["match_pattern"],
            "StructField": ["struct_expression"],
        }[mutant.entry["genre"]]
        while node is not None and node.type not in kinds:
            if node.type == "token_tree" and mutant.entry["genre"] != "FnValue":
                return None
            node = node.parent
        return node.child_by_field_name("body") if node is not None and node.type == "function_item" else node

    def original(self, node: Node | None) -> str:
        return "" if node is None else self.source[node.start_byte : node.end_byte].decode()

    def children(self, node: Node) -> str:
        text, position = "", node.start_byte
        for child in node.children:
            text += self.source[position : child.start_byte].decode() + self.render(child)
            position = child.end_byte
        return text + self.source[position : node.end_byte].decode()

    def render(self, node: Node) -> str:
        text = self.children(node)
        for mutant in self.at.get(node.id, []):
            text = self.switch(node, mutant, text)
        return text

    def switch(self, node: Node, mutant: Mutant, text: str) -> str:
        """`text` with one more mutant. The comments let a compiler's error be traced to it."""
        number, replacement, genre = mutant.number, mutant.entry["replacement"], mutant.entry["genre"]
        on, begin, end = f"{ON}({number})", f"/*<{number}*/", f"/*{number}>*/"
        left, right = (self.original(node.child_by_field_name(side)) for side in ("left", "right"))
        if genre == "FnValue":
            return f"{{ {begin}if {on} {{ return {replacement}; }}{end} {text[1:]}"
        if genre == "MatchArm":
            return f"{text} {begin}if !{on}{end}"
        if genre == "MatchArmGuard":
            pattern, guard = text.split(" if ", 1) if " if " in text else (text, "true")
            return f"{pattern} if {begin}mootlog_base::mutant::choose({number}, {guard}, {replacement}){end}"
        if genre == "UnaryOperator":
            mutated = self.original(node.children[1])
        elif genre == "StructField":
            body = node.child_by_field_name("body")
            line = mutant.entry["span"]["start"]
            fields = [it for it in (body.named_children if body else []) if "comment" not in it.type]
            kept = [it for it in fields if tuple(it.start_point) != (line["line"] - 1, line["column"] - 1)]
            mutated = f"{self.original(node.child_by_field_name('name'))} {{ {', '.join(map(self.original, kept))} }}"
        elif replacement in COMPARISONS and len(self.at[node.id]) == 1:
            # Both results are worked out, which shows whether the mutant would have made a difference.
            operands = [self.render(it) for it in (node.children[0], node.children[-1])]
            operator = self.original(node.child_by_field_name("operator"))
            choice = f"mootlog_base::mutant::choose({number}, *l {operator} *r, *l {replacement} *r)"
            return f"{begin}(match (&({operands[0]}), &({operands[1]})) {{ (l, r) => {choice} }}){end}"
        else:
            mutated = f"({left}) {replacement} ({right})"
        return f"{begin}(if {on} {{ {mutated} }} else {{ {text} }}){end}"

    def text(self) -> str:
        return self.render(self.root) + "\n"
