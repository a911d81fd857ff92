"""Real cgroups, laid out like a container's, below the cgroup of the tests."""

from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from rigvitals.system.cgroups import Tree
from tests.support.needs import missing


@contextmanager
def container_cgroup(id, memory_limit=None):
    """Gives the words that, put before a command, run it there."""
    tree = Tree(Path("/sys/fs/cgroup"))
    lines = [line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()]
    own = {controller: path.rstrip("/") for _, controllers, path in lines for controller in controllers.split(",")}
    path = f"{own.get('memory', own.get(''))}/docker-{id}.scope"
    folders = {Path(tree.folder(controller, path)) for controller in ("memory", "cpuacct", "blkio", "unified")}
    with ExitStack() as stack:
        try:
            for folder in folders:
                for level in [p for p in (*reversed(folder.parents), folder) if not p.exists()]:
                    level.mkdir(exist_ok=True)
                    stack.callback(_remove, level)
            if memory_limit:
                file = "memory.max" if tree.v2 else "memory.limit_in_bytes"
                Path(tree.folder("memory", path), file).write_text(str(memory_limit))
        except OSError:
            missing("needs the right to make cgroups")
        joining = "".join(f"echo $$ > {folder}/cgroup.procs; " for folder in folders)
        yield ["sh", "-c", f'{joining} exec "$@"', "sh"]


def _remove(folder):
    with suppress(OSError):
        folder.rmdir()
