"""Rewrites a kernel where Triton's compiler gives Python's syntax another meaning.

The new code hands those places to functions of language.py, and keeps the kernel's line numbers.
"""

import ast
import inspect
from collections.abc import Callable
from types import ModuleType
from typing import Any

_LANGUAGE = "_foothill_language"


def _call(name: str, *arguments: ast.expr) -> ast.expr:
    function = ast.Attribute(ast.Name(_LANGUAGE, ast.Load()), name, ast.Load())
    return ast.copy_location(ast.Call(function, list(arguments), []), arguments[0])


def _parameters(*names: str) -> ast.arguments:
    return ast.arguments([], [ast.arg(name) for name in names], None, [], [], None, [])


class _Rewriter(ast.NodeTransformer):
    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        node.func = _call("callee", node.func)
        return node

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        self.generic_visit(node)
        is_unpacked = isinstance(node.targets[0], ast.Tuple)
        node.value = _call("variables" if is_unpacked else "variable", node.value)
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        self.generic_visit(node)
        node.value = _call("owner", node.value, ast.Constant(node.attr))
        return node

    def _branch(self, node: ast.If | ast.IfExp | ast.While) -> ast.AST:
        self.generic_visit(node)
        node.test = _call("condition", node.test)
        return node

    visit_If = visit_IfExp = visit_While = _branch

    def visit_Assert(self, node: ast.Assert) -> ast.AST:
        self.generic_visit(node)
        call = _call("assertion", *filter(None, [node.test, node.msg]))
        return ast.copy_location(ast.Expr(call), node)

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        self.generic_visit(node)
        lazy = [ast.copy_location(ast.Lambda(_parameters(), value), value) for value in node.values]
        return _call("both" if isinstance(node.op, ast.And) else "either", *lazy)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        self.generic_visit(node)
        return _call("negation", node.operand) if isinstance(node.op, ast.Not) else node


def rewritten(function: Any, language: ModuleType) -> Callable[..., Any]:
    lines, first_line = inspect.getsourcelines(function)
    # Under an `if`, an indented definition parses as it stands, with its columns.
    is_indented = lines[0][0].isspace()
    tree = ast.parse("if 1:\n" * is_indented + "".join(lines))
    ast.increment_lineno(tree, first_line - 1 - is_indented)
    definition = next(node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef))
    definition.decorator_list, definition.returns, definition.args.defaults = [], None, []
    for parameter in ast.walk(definition.args):
        if isinstance(parameter, ast.arg):
            parameter.annotation = None
    definition.name = name = f"{definition.name} "  # so that it hides no name of the kernel's

    # An outer function supplies the names, so that the kernel's module gains none.
    outer = {_LANGUAGE: language, **inspect.getclosurevars(function).nonlocals}
    module: Any = ast.parse(f"def define({', '.join(outer)}): pass")
    module.body[0].body = [_Rewriter().visit(definition), ast.Return(ast.Name(name, ast.Load()))]
    code = compile(ast.fix_missing_locations(module), function.__code__.co_filename, "exec")
    defined: dict[str, Any] = {}
    exec(code, function.__globals__, defined)
    result: Callable[..., Any] = defined["define"](**outer)
    result.__defaults__ = function.__defaults__
    return result
