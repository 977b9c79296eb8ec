"""The kernel of a Python code context. See package code for the protocol. It needs Python 3.6 and only the standard library."""

import sys

# A file such as json.py in the working directory must not replace a module that the kernel imports.
USER_PATH = sys.path[:]
sys.path[:] = [entry for entry in USER_PATH if entry]

# ruff: noqa: E402
import ast
import binascii
import builtins
import io
import json
import linecache
import os
import signal
import threading
import time
import traceback
import types

TYPE_CHECKING = False  # importing typing would slow the start
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

REQUEST_DESCRIPTOR = 3
REPLY_DESCRIPTOR = 4
MAX_TEXT_LENGTH = 2 << 20
MAX_ERROR_LENGTH = 256 << 10
MAX_TABLE_CELLS = 100_000
# The guest repeats SIGINT. Ignoring it for this many seconds lets except and finally clauses run.
INTERRUPT_INTERVAL = 1.0
CO_COROUTINE = 0x80
COMPILE_FLAGS = getattr(ast, "PyCF_ALLOW_TOP_LEVEL_AWAIT", 0)
KERNEL_FILENAME = sys._getframe().f_code.co_filename

# The field of a display, and the method that supplies it, for each media type.
FORMATS = {
    "text/plain": ("text", ""),
    "text/html": ("html", "_repr_html_"),
    "text/markdown": ("markdown", "_repr_markdown_"),
    "text/latex": ("latex", "_repr_latex_"),
    "image/svg+xml": ("svg", "_repr_svg_"),
    "image/png": ("png", "_repr_png_"),
    "image/jpeg": ("jpeg", "_repr_jpeg_"),
    "application/json": ("json", "_repr_json_"),
    "application/pdf": ("", "_repr_pdf_"),
    "application/javascript": ("", "_repr_javascript_"),
}


def truncate_middle(text: str, max_length: int) -> str:
    if len(text) <= max_length:
        return text
    return text[: max_length // 2] + "\n...\n" + text[-max_length // 2 :]


def call_repr_method(value: object, name: str, **arguments: None) -> "Any":
    """Return the data from the named method of value, or None if it has none or the method fails."""
    if not callable(getattr(type(value), name, None)):
        return None
    try:
        data = getattr(value, name)(**arguments)
    except Exception:  # the other formats are still useful
        return None
    return data[0] if isinstance(data, tuple) and data else data


def render_figure(figure: "Any") -> "dict[str, Any]":
    """Return a matplotlib figure as PNG, and also as SVG if savefig.format is svg."""
    formats = {"image/png": "png"}
    if sys.modules["matplotlib"].rcParams["savefig.format"] == "svg":
        formats["image/svg+xml"] = "svg"
    bundle = {}
    for media_type, image_format in formats.items():
        buffer = io.BytesIO()
        figure.savefig(buffer, format=image_format, bbox_inches="tight")
        bundle[media_type] = buffer.getvalue()
    return bundle


def is_instance_of(value: object, module_name: str, class_name: str) -> bool:
    """Like isinstance, without importing the module."""
    return isinstance(value, getattr(sys.modules.get(module_name), class_name, ()))


def build_bundle(value: object) -> "dict[str, Any]":
    """Return the data of value for each media type that it supports."""
    if is_instance_of(value, "matplotlib.figure", "Figure"):
        return render_figure(value)
    bundle = dict(call_repr_method(value, "_repr_mimebundle_", include=None, exclude=None) or {})
    for media_type, (_, method_name) in FORMATS.items():
        if media_type not in bundle:
            bundle[media_type] = call_repr_method(value, method_name)
    return bundle


def encode_data(media_type: str, data: object) -> str:
    if isinstance(data, bytes) and (media_type.startswith("text/") or media_type == "image/svg+xml"):
        return data.decode("utf-8", "replace")
    if isinstance(data, bytes):
        return binascii.b2a_base64(data, newline=False).decode()
    return data if isinstance(data, str) else json.dumps(data, default=str, ensure_ascii=False)


def list_column_values(column: "Any") -> "list[Any]":
    """Return a pandas Series as JSON values. to_json rounds floats to 15 decimal places, so those come from column itself."""
    values = json.loads(column.to_json(orient="values", date_format="iso"))
    return [float(exact) if isinstance(exact, float) and value is not None else value for value, exact in zip(values, column.tolist())]


def format_table(frame: "Any") -> str:
    """Return a DataFrame as a JSON object of columns. Its index is among them, unless that has only row numbers."""
    if frame.index.name is not None or frame.index.dtype.kind != "i":
        frame = frame.reset_index()
    columns = {str(name): list_column_values(column) for name, column in frame.items()}
    if len(columns) != len(frame.columns):
        raise ValueError("two columns have the same name")
    return json.dumps(columns, allow_nan=False, ensure_ascii=False)


def format_display(value: "Any", is_main_result: bool) -> "dict[str, Any]":
    display: dict[str, Any] = {"is_main_result": is_main_result, "extra": {}}
    for media_type, data in build_bundle(value).items():
        if data is not None:
            field = FORMATS.get(media_type, ("", ""))[0]
            (display if field else display["extra"])[field or media_type] = encode_data(media_type, data)
    text = display["text"] if "text" in display else repr(value)
    display["text"] = truncate_middle(text, MAX_TEXT_LENGTH)
    try:
        if type(value) in (dict, list) and len(text) <= MAX_TEXT_LENGTH:
            display["json"] = json.dumps(value, allow_nan=False, ensure_ascii=False)
        elif is_instance_of(value, "pandas", "DataFrame") and value.size <= MAX_TABLE_CELLS:
            display["table"] = format_table(value)
    except (TypeError, ValueError, OverflowError, RecursionError):
        pass  # the value has no JSON form
    return display


def format_error(error: BaseException) -> "dict[str, str]":
    """Describe error, without the frames that precede the user's code or that belong to the kernel."""
    frames = error.__traceback__
    while frames and not frames.tb_frame.f_code.co_filename.startswith("<cell "):
        frames = frames.tb_next
    summary = traceback.TracebackException(type(error), error, frames)
    summary.stack[:] = [frame for frame in summary.stack if frame.filename != KERNEL_FILENAME]
    try:
        value = str(error)
    except Exception:
        value = "<str() failed>"
    return {
        "name": type(error).__name__,
        "value": truncate_middle(value, MAX_ERROR_LENGTH),
        "traceback": truncate_middle("".join(summary.format()), MAX_ERROR_LENGTH),
    }


def run_shell(command: str) -> None:
    """Run the command of a line that starts with "!"."""
    import importlib
    import subprocess

    flush_streams()
    subprocess.call(command, shell=True)
    importlib.invalidate_caches()  # it may have installed a package


def translate_notebook_line(line: str) -> "str | None":
    """Return Python for a line with one of Jupyter's common escapes, or None for any other line."""
    text = line.strip()
    indent = line[: len(line) - len(line.lstrip())]
    if text.startswith("!"):
        return f"{indent}_berth_run_shell({text[1:]!r})"
    if text.startswith(("%pip ", "pip ")):
        return f"{indent}_berth_run_shell({sys.executable + ' -m ' + text.lstrip('%')!r})"
    return indent + "pass" if text.startswith("%matplotlib") else None


def parse_cell(source: str, filename: str) -> ast.Module:
    """Parse source. Only a line that is a syntax error is translated, so the content of strings is unchanged."""
    lines = source.split("\n")
    first_line = next((line for line in lines if line.strip() and not line.lstrip().startswith("#")), "")
    indent = first_line[: len(first_line) - len(first_line.lstrip())]
    lines = [line[len(indent) :] if line.startswith(indent) else line for line in lines]
    linecache.cache[filename] = (len(source), None, [line + "\n" for line in lines], filename)
    while True:
        try:
            tree: ast.Module = compile("\n".join(lines), filename, "exec", ast.PyCF_ONLY_AST | COMPILE_FLAGS)
            return tree
        except SyntaxError as error:
            index = (error.lineno or 0) - 1
            translation = translate_notebook_line(lines[index]) if 0 <= index < len(lines) else None
            if translation is None:
                raise
            lines[index] = translation


def has_final_semicolon(statement: ast.stmt, source: str, filename: str) -> bool:
    """Report whether a semicolon follows statement, which is the last of source."""
    if not hasattr(statement, "end_lineno"):  # before Python 3.8
        return source.rstrip().endswith(";")
    line = linecache.getline(filename, statement.end_lineno or 0).encode(errors="replace")
    return line[statement.end_col_offset :].lstrip().startswith(b";")


def reopen_closed_streams() -> None:
    """Replace each standard stream that the code has closed or detached, as `exit()` or a discarded wrapper of its buffer does."""
    for descriptor, name in enumerate(("stdin", "stdout", "stderr")):
        try:
            is_closed = getattr(getattr(sys, name), "closed", False)
        except ValueError:
            is_closed = True
        if is_closed:
            open_stream(descriptor, name)


def open_stream(descriptor: int, name: str) -> None:
    mode = "w" if descriptor else "r"
    stream = open(descriptor, mode, buffering=1, encoding="utf-8", errors="backslashreplace", closefd=False)  # noqa: SIM115
    setattr(sys, name, stream)
    setattr(sys, f"__{name}__", stream)


def flush_streams() -> None:
    for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
        try:  # noqa: SIM105
            stream.flush()  # type: ignore[union-attr]
        except Exception:  # the code has closed or replaced the stream
            pass


def update_environment(values: "dict[str, str | None]") -> None:
    for name, value in values.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


class ImportHooks:
    """A finder that calls a function after the import of each module that it lists."""

    def __init__(self, hooks: "dict[str, Callable[[Any], None]]") -> None:
        self.hooks = hooks

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        hook = self.hooks.get(name)
        if hook is None:
            return None
        finders = [finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec")]
        spec: Any = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        if spec is None or not hasattr(spec.loader, "exec_module"):
            return spec
        execute_module = spec.loader.exec_module

        def execute_and_hook(module: types.ModuleType) -> None:
            execute_module(module)
            if module.__name__ == name:  # a loader may serve several modules
                hook(module)

        spec.loader.exec_module = execute_and_hook
        return spec


class Kernel:
    def __init__(self) -> None:
        self.pid = os.getpid()
        self.requests = open(os.dup(REQUEST_DESCRIPTOR), "rb")  # noqa: SIM115
        self.replies = open(os.dup(REPLY_DESCRIPTOR), "wb")  # noqa: SIM115
        os.close(REQUEST_DESCRIPTOR)  # unlike their duplicates, these would be inherited
        os.close(REPLY_DESCRIPTOR)
        self.reply_lock = threading.Lock()
        self.main_module = types.ModuleType("__main__")
        self.event_loop: Any = None
        self.is_interruptible = False
        self.next_interrupt_time = 0.0

    def install(self) -> None:
        """Prepare the process for the user's code."""
        open_stream(1, "stdout")
        open_stream(2, "stderr")
        self.kernel_module = sys.modules["__main__"]  # this reference keeps the kernel's globals alive
        sys.modules["__main__"] = self.main_module
        vars(self.main_module)["__builtins__"] = builtins
        sys.argv[:] = [""]
        sys.path[:] = USER_PATH
        vars(builtins).update(display=self.display, _berth_run_shell=run_shell)
        hooks: dict[str, Callable[[Any], None]] = {
            "matplotlib.pyplot": self.patch_pyplot,
            "PIL.Image": lambda module: setattr(module.Image, "show", lambda image, *_, **__: self.display(image)),
            "IPython.display": lambda module: setattr(module, "display", self.display),
        }
        if sys.platform == "linux":
            hooks["multiprocessing.context"] = self.patch_multiprocessing
        sys.meta_path.insert(0, ImportHooks(hooks))

    def patch_pyplot(self, pyplot: "Any") -> None:
        if not os.environ.get("MPLBACKEND"):
            pyplot.switch_backend("agg")
        pyplot.show = lambda *_, **__: self.display_figures()
        pyplot.Figure.show = lambda figure, *_, **__: self.display(figure)

    def patch_multiprocessing(self, module: "Any") -> None:
        """Default to fork, since a worker that is started in another way cannot import the functions that a cell has defined."""
        module._default_context._default_context = module._concrete_contexts["fork"]

    def handle_interrupt(self, _signal_number: int, _frame: object) -> None:
        if self.is_interruptible and not self.reply_lock.locked() and time.monotonic() >= self.next_interrupt_time:
            self.next_interrupt_time = time.monotonic() + INTERRUPT_INTERVAL
            raise KeyboardInterrupt

    def send_reply(self, reply: "dict[str, Any]") -> None:
        line = json.dumps(reply).encode() + b"\n"
        flush_streams()
        if os.getpid() == self.pid:
            with self.reply_lock:
                self.replies.write(line)
                self.replies.flush()

    def send_display(self, value: object, is_main_result: bool) -> None:
        self.send_reply({"display": format_display(value, is_main_result)})
        if "matplotlib.pyplot" in sys.modules and is_instance_of(value, "matplotlib.figure", "Figure"):
            sys.modules["matplotlib.pyplot"].close(value)

    def display(self, *values: object, **_options: object) -> None:
        """Add each value to the results of the current call."""
        for value in values:
            self.send_display(value, is_main_result=False)

    def display_figures(self) -> None:
        """Display and close the open figures of pyplot."""
        pyplot = sys.modules.get("matplotlib.pyplot")
        if pyplot is None or not hasattr(pyplot, "get_fignums"):
            return
        try:
            figures = [pyplot.figure(number) for number in pyplot.get_fignums()]
            self.display(*[figure for figure in figures if len(figure.get_children()) > 1])  # an empty one has only its background
        finally:
            pyplot.close("all")  # a figure that cannot be rendered must not fail each later call

    def evaluate(self, code: types.CodeType) -> object:
        """Run code. An event loop runs only if it has a top-level await, so other code can call asyncio.run."""
        value = eval(code, vars(self.main_module))
        if not code.co_flags & CO_COROUTINE:
            return value
        import asyncio

        if self.event_loop is None or self.event_loop.is_closed():
            self.event_loop = asyncio.new_event_loop()
        asyncio.set_event_loop(self.event_loop)
        task = self.event_loop.create_task(value)
        try:
            return self.event_loop.run_until_complete(task)
        finally:
            if task.cancel():
                self.event_loop.run_until_complete(asyncio.wait([task]))

    def run_cell(self, source: str, filename: str) -> None:
        tree = parse_cell(source.lstrip("\ufeff"), filename)
        last_statement = tree.body[-1] if tree.body else None
        expression = None
        if isinstance(last_statement, ast.Expr) and not has_final_semicolon(last_statement, source, filename):
            tree.body.pop()
            expression = compile(ast.Expression(last_statement.value), filename, "eval", COMPILE_FLAGS)
        try:
            self.evaluate(compile(tree, filename, "exec", COMPILE_FLAGS))
            value = self.evaluate(expression) if expression else None
            if value is not None:
                vars(builtins)["_"] = value
                self.send_display(value, is_main_result=True)
        finally:
            self.display_figures()

    def handle_request(self, request: "dict[str, Any]") -> "dict[str, str] | None":
        """Run the request's code, and return its error."""
        call_env = request.get("env", {})
        update_environment(request.get("env_changes", {}))
        previous_env = {name: os.environ.get(name) for name in call_env}
        self.next_interrupt_time = 0.0
        try:
            try:
                update_environment(call_env)
                reopen_closed_streams()
                self.is_interruptible = True
                self.run_cell(request.get("code", ""), f"<cell {request['execution_count']}>")
            finally:
                self.is_interruptible = False
        except BaseException as error:
            if os.getpid() != self.pid:
                raise
            return format_error(error)
        finally:
            update_environment(previous_env)
        return None

    def serve_requests(self) -> None:
        signal.signal(signal.SIGINT, self.handle_interrupt)
        self.send_reply({})
        for line in self.requests:
            request = json.loads(line)
            if request.get("interrupt"):
                continue
            error = self.handle_request(request)
            if os.getpid() != self.pid:  # the child of an os.fork in the user's code
                flush_streams()
                os._exit(0)
            signal.signal(signal.SIGINT, self.handle_interrupt)  # the code may have replaced it
            try:
                cwd = os.getcwd()
            except OSError:
                cwd = ""
            self.send_reply({"error": error, "cwd": cwd})


if __name__ == "__main__":
    kernel = Kernel()
    kernel.install()
    kernel.serve_requests()
