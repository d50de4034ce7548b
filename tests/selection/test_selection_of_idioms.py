"""Small projects as people write them. OLD becomes NEW, which `test_user` notices and `test_other` does not."""

from backport_validators.python.project_layout import Layout
from backport_validators.selection.selector import affected_tests
from backport_validators.system.git import Git
from backport_validators.system.git_trees import Change

USER = "tests/unit/test_user.py"
OTHER = "tests/other/test_other.py"
CORE = "def used():\n    return 'OLD'\ndef spare():\n    return 1\n"
CALLS_API = "from app.api import call\ndef test(): call()\n"
COMMON = {
    "app/__init__.py": "",
    "app/core.py": CORE,
    OTHER: "from app.core import spare\ndef test(): spare()\n",
    USER: CALLS_API,
}


def api(text):
    return {"app/api.py": text}


def lazy(table, value):
    return {
        "app/__init__.py": f"T = {table}\ndef __getattr__(name):\n    return {value}\n",
        USER: "import app\ndef test(): app.used()\n",
        OTHER: "from app import spare\ndef test(): spare()\n",
        "tests/other/test_import.py": "from app.core import spare\ndef test(): spare()\n",
    }


def alone(files):
    """The change is in these files, and not in app.core."""
    return {"app/core.py": CORE.replace("OLD", "")} | files


def using(text):
    return api("from .core import used\n" + text)


def method(rest, use):
    return alone(api("class A:\n    def measure(self): return 'OLD'\n" + rest)) | {
        USER: f"from app.api import A\ndef test(): {use}\n",
        "tests/test_direct.py": "from app.api import A\ndef test(): A().measure()\n",
    }


IDIOMS = {
    "crlf and tabs": api("from app import core\r\n\r\ndef call():\r\n\tif 1:\r\n\t\treturn core.used()\r\n"),
    "lone cr": api("from app import core\rdef call():\r\treturn core.used()\r"),
    "one-line try": api("try: from .core import used\nexcept ImportError: used = None\ndef call(): used()\n"),
    "one-line if": api("from . import core\nif 1: call = core.used\nelse: call = None\n"),
    "semicolons": api("import os; from .core import used as u; call = u\n"),
    "backslash": api("from .core \\\n    import used\ncall = \\\n    used\n"),
    "name in an f-string": api('from .core import used\ndef call():\n    return f"{1:{used()}}"\n'),
    "name that a parameter hides": api("from .core import used\ndef call(used=used): used()\ndef other(used): used()\n")
    | {OTHER: "from app.api import other\ndef test(): other(print)\n"},
    "walrus": api("from .core import used\nBOTH = [(first := used), 1]\ndef call(): first()\n"),
    "byte order mark": api("\ufefffrom .core import used\ndef call(): used()\n"),
    "code in a string": api('from .core import used\ndef call():\n    x = """\ndef other():\n"""\n    used()\n'),
    "quotes in a comment": api('# """ it\'s\nfrom .core import used\ndef call():\n    used()  # (\n'),
    "unindented argument": api("from .core import used\ndef call():\n    print(\nused())\n"),
    "default": api("from .core import used\ndef call(x: dict[str, int] = {1: (2, used())}) -> None: ...\n"),
    "decorator": api("from .core import used\n@used(\n    1,\n)\ndef call(): ...\n"),
    "module alias": api("import app.core as c\nalias = c\ndef call(): alias.used()\n"),
    "fallback": api("try:\n    from fast import used\nexcept ImportError:\n    from .core import used\ncall = used\n"),
    "override": api("from . import core\nclass A:\n    def f(s): ...\nclass call(A):\n    def f(s): core.used()\n"),
    "getattr": api("from . import core\ndef call(name): getattr(core, name)()\n"),
    "two stars": api("from .mid import *\ndef call(): used()\n") | {"app/mid.py": "from .core import *\n"},
    "late global": api("def load():\n    global used\n    from .core import used\ndef call():\n    load()\n"),
    "local import": api("def call():\n    from .core import (\n        used as u,  # why\n    )\n    return u()\n"),
    "one-line import": api("def call(): from .core import used; return used()\n"),
    "computed name": api("def call(n): import_module('app.' + n)\n"),
    "computed relative name": api("def call(n): import_module(f'.{n}', __package__)\n"),
    "top name in a constant": api("TOP = 'app'\ndef call(n): import_module(f'{TOP}.{n}')\n"),
    "validated method": api(
        "from pydantic import validate_call\nfrom .core import used\n"
        "class call:\n    @validate_call\n    def f(self, x: used): ...\n"
    ),
    "format by locals": alone(api("PART = 'OLD'\nWHOLE = '%(PART)s' % locals()\ndef call(): WHOLE\n")),
    "format by vars": alone(api("PART = 'OLD'\nWHOLE = '{PART}'.format(**vars())\ndef call(): WHOLE\n")),
    "typed variable": api("from .core import used\nSEEN: list[int] = [used]\ndef call(): SEEN\n"),
    "type of a variable": api("from .core import used\ndef call(): used()\n")
    | {
        "app/state.py": "from .core import used\nNOW: used | None = None\n"
        "class Box:\n    def f(self, x: int):\n        self.held: list[used] = []\n        local: used = x\n",
        OTHER: "from app.state import NOW, Box\ndef test(): NOW, Box\n",
    },
    "type of a field": api("from .core import used\n@dataclass\nclass call:\n    part: used = None\n"),
    "field after a method": api(
        "from .core import used\ndef call():\n    class A(Model):\n"
        "        def f(self, x: int): ...\n        part: used = 1\n"
    ),
    "typed default": api("from .core import used\ndef call(\n    x: int = used,\n    y: used = 1,\n): ...\n"),
    "type of a route's parameter": api("from .core import used\n@route\ndef call(\n    x: used = 1,\n): ...\n"),
    "entry of a table": api("from .core import used\ndef call(self):\n    return {\n        self.key: used,\n    }\n"),
    "subclass that is only marked": {
        "app/api.py": "from .core import used\nclass Base:\n    def __init_subclass__(cls, size=1, **more):\n"
        "        cls.size = size\n        super().__init_subclass__(**more)\n"
        "class call(Base):\n    def f(self): used()\ndef other(): ...\n",
        OTHER: "from app.api import other\ndef test(): other()\n",
    },
    "subclass that is marked and kept": api(
        "from .core import used\nALL = []\nclass Base:\n    def __init_subclass__(cls):\n        cls.size = 1\n"
        "        ALL.append(cls)\nclass A(Base):\n    def f(self): used()\ndef call(): ALL\n"
    ),
    "dispatch on a type": api(
        "from functools import singledispatch\nfrom . import core\n@singledispatch\ndef call(x): ...\n"
        "@call.register\ndef _(x: int): core.used()\n"
    ),
    "lazy table": lazy("{'used': '.core', 'spare': '.core'}", "getattr(import_module(T[name], __name__), name)"),
    "lazy pairs": lazy(
        "{'used': ('app.core', 'used'), 'spare': ('app.core', 'spare')}",
        "getattr(import_module(T[name][0]), T[name][1])",
    ),
    "lazy lists": lazy("{'core': ['used', 'spare']}", "getattr(import_module('.' + find(T, name), __name__), name)"),
    "lazy entry": alone(lazy("{'used': '.OLD', 'spare': '.core'}", "getattr(import_module(T[name], __name__), name)")),
    "lazy with a prefix": alone(lazy("{'used': 'a'}", "getattr(import_module(f'.impl.{T[name]}', __name__), name)"))
    | {"app/impl/a.py": CORE, OTHER: ""},
    "lazy branches": {
        "app/__init__.py": "def __getattr__(name):\n    if name == 'go':\n"
        "        from .core import used\n        return used\n",
        USER: "from app import go\ndef test(): go()\n",
    },
    "patch": {USER: "@mock.patch('app.core.used')\ndef test(m): ...\n"},
    "patch where it is used": api("from .core import used\n") | {USER: "def test(m): m.setattr('app.api.used', 1)\n"},
    "child process": {USER: "def test(): run([python, '-c', 'from app.core import used; used()'])\n"},
    "inherited tests": {
        "tests/unit/base.py": "from app import core\nclass Base:\n    def test(self): core.used()\n",
        USER: "from base import Base\nclass TestIt(Base): ...\n",
    },
    "fixtures by star": {
        "tests/fixtures.py": "import pytest, app.core\n@pytest.fixture\ndef a(): app.core.used()\n",
        "tests/unit/conftest.py": "from fixtures import *\n@pytest.fixture\nasync def b(\n    a,\n): ...\n",
        USER: "class TestIt:\n    async def test(self, *, b: int): ...\n",
    },
    "set-up of a package": {
        "tests/unit/__init__.py": "from app import core\ndef setup_module(): core.used()\n",
        USER: "",
    },
    "package on sys.path": {
        "tests/conftest.py": "import sys\nsys.path.insert(0, str(ROOT / 'app'))\n",
        USER: "from core import used\ndef test(): used()\n",
    },
    "own folder on sys.path": {
        "tests/unit/__init__.py": "",
        "tests/unit/aid.py": "from app.core import used\n",
        USER: "import sys\nsys.path.append(dirname(__file__))\nfrom aid import used\ndef test(): used()\n",
    },
    "test of the source": {USER: "def test():\n    for file in ROOT.rglob('*.py'): check(file)\n"},
    "call kept in a name": alone(
        api("import logging\ndef setup(): logging.basicConfig(level='OLD')\n_done = setup()\ndef call(): ...\n")
    ),
    "kept by another project": alone(api("import ui\n@ui.page\ndef home(): return 'OLD'\ndef call(): ui.run()\n")),
    "instance that lists itself": alone(
        api(
            "class Unit:\n    every = []\n    def __init__(self, x):\n        type(self).every.append(self)\n"
            "METRE = Unit('OLD')\ndef call(): Unit.every\ndef other(): METRE\n"
        )
    ),
    "value that an object keeps": alone(
        api("class F: ...\nflags = F()\nSIZE = flags.define('OLD')\ndef call(): flags.parse()\ndef other(): SIZE\n")
    ),
    "registered in a class body": alone(
        api("T = {}\ndef note(x): T[x] = 1\nclass A:\n    key = note('OLD')\ndef call(): T\n")
    ),
    "included template": alone(
        api("def call(): render_template('page.html')\n")
        | {"templates/page.html": "{% extends 'base.html' %}", "templates/base.html": "OLD"}
    ),
    "included settings": alone(
        api("def call(): load('conf/main.yaml')\n") | {"conf/main.yaml": "base: 01.yaml", "conf/01.yaml": "OLD"}
    ),
    "name in a comment": {
        OTHER: "def test(): load('a.yaml')\n",
        "a.yaml": "# See app.core.used\n",
        **api("from .core import used as call\n"),
    },
    "name in a message": alone(
        api("def call(): open(f'{ROOT}/README.md')\n")
        | {"README.md": "OLD", "app/core.py": "def spare(): raise Error('For how to do it, see README.md')\n"}
    ),
    "folder of the manual in a link": alone(
        {
            USER: "def test(): [check(page) for page in (ROOT / 'docs').rglob('*.md')]\n",
            "docs/guide.md": "OLD",
            "app/core.py": "def spare(card): raise Error(f'See https://example.com/docs/{card}.md')\n",
        }
    ),
    "file by its stem": alone(
        api("def call(name='quick'): load(DIR / (name + '.toml'))\nDIR = ROOT / 'conf'\n") | {"conf/quick.toml": "OLD"}
    ),
    "file by its stem alone": alone(api("def call(): compose(config_name='quick')\n") | {"conf/quick.yaml": "OLD"}),
    "folder that is listed": alone(api("def call(): os.listdir('schemas')\n") | {"schemas/a.json": "OLD"}),
    "folder in a constant": alone(
        api("from .paths import DATA_DIR\ndef call(n): open(DATA_DIR / f'{n}.csv')\n")
        | {"app/paths.py": "DATA_DIR = ROOT / 'tables'\n", "tables/a.csv": "OLD"}
    ),
    "folder above in a constant": alone(
        api("from .paths import DATA_DIR\ndef call(n): open(DATA_DIR / 'tables' / f'{n}.csv')\n")
        | {"app/paths.py": "DATA_DIR = ROOT / 'data'\n", "data/tables/a.csv": "OLD"}
    ),
    "namesake in another folder": alone(
        api("def call(): open('one/a.txt')\n")
        | {"one/a.txt": "OLD", "two/a.txt": "", OTHER: "def test(): open(f'{ROOT}/two/a.txt')\n"}
    ),
    "examples named as a model": {
        "app/core.py": "def spare(name='llama'): import_module(name)\n",
        "examples/llama/run.py": "X = 'OLD'\n",
        USER: "def test(): run('run.py')\n",
    },
    "name by percent": alone(api("def call(n): open('tables/%s.csv' % n)\n") | {"tables/a.csv": "OLD"}),
    "start of a name": alone(api("def call(n): open(f'settings_{n}.yaml')\n") | {"settings_dev.yaml": "OLD"}),
    "fails on a late import": api("def call():\n    from .late import B\n    return B\n")
    | {"app/late.py": "from .core import used\nA = used()\nB = 1\n"},
    "table of an ORM": alone(
        api(
            "from sqlalchemy.orm import DeclarativeBase\nclass Base(DeclarativeBase): ...\n"
            "class A(Base):\n    name = 'OLD'\ndef call(): Base.metadata\ndef other(): A\n"
        )
    ),
    "computed plugins": {
        "conftest.py": "pytest_plugins = [module(each) for each in glob('tests/aids/*.py')]\n",
        "tests/aids/__init__.py": "",
        "tests/aids/a.py": "import pytest, app.core\n@pytest.fixture\ndef a(): app.core.used()\n",
        USER: "def test(a): ...\n",
    },
    "dotenv": alone(api("from dotenv import load_dotenv\ndef call(): load_dotenv('.env')\n") | {".env": "OLD"}),
    "golden file": alone({USER: "def test(snapshot): ...\n", "tests/unit/__snapshots__/test_user.ambr": "OLD"}),
    "notebook": {USER: "def test(): execute('demo.ipynb')\n", "demo.ipynb": '["from app.core import used\\n"]'},
}
# Beside `test_user`, a test names the change outright. So nothing asks for the tests that may only look it up.
DIRECT = {"tests/test_direct.py": "from app.core import used\ndef test(): used()\n"}
BESIDE_A_DIRECT_TEST = {
    "method behind a property": method("    size = property(measure)\n", "A().size"),
    "method under another name": method("    __len__ = measure\n", "len(A())"),
    "method as a default": method("    def size(self, f=measure): f(self)\n", "A().size()"),
    "type named as its parameter": using("import click\n@click.command()\ndef call(used: used): ...\n"),
    "argument of a logger": using("def call(): make_logger('app', formatter=used)\n"),
    "assertion on import": using("assert used()\ndef call(): ...\n"),
    "guard on import": using("if not used():\n    raise ImportError\ndef call(): ...\n"),
    "setting under a condition": using("import os\nif used():\n    os.environ['A'] = '1'\ndef call(): ...\n"),
    "definition under match": using("match 1:\n    case 1:\n        def call(): used()\n"),
    "stored in globals": using("for name in ['call']:\n    globals()[name] = used\n"),
    "update of globals": using("globals().update(call=used)\n"),
    "stored in a made value": using("hooks = make()\nhooks.append(used)\ndef call(): hooks\n"),
    "package run as a program": {
        "app/__main__.py": "from .core import used\nif __name__ == '__main__': used()\n",
        USER: "import subprocess\ndef test(): subprocess.run([python, '-m', 'app'])\n",
    },
    "module relative to a named package": {USER: "def test(): import_module('.core', package='app').used()\n"},
    "bracket in a comment": api("from . import (\n    a,  # see f()\n    core,\n)\ndef call(): run(core)\n"),
    "entry point outside a group": using("def call(): used()\n") | {"setup.py": "MAIN = 'app.api:call'\n"},
    "surrogate as a key": using("T = {'\\ud800': used}\ndef call(): T['\\ud800']\n"),
}
# These reach every test.
GLOBAL = {
    "django settings": {
        "pytest.ini": "[pytest]\nDJANGO_SETTINGS_MODULE = app.settings\n",
        "app/settings.py": "ROOT_URLCONF = 'app.urls'\n",
        "app/urls.py": "from . import core\nurlpatterns = [core.used]\n",
    },
    "django app": alone(
        {
            "pytest.ini": "[pytest]\naddopts = --ds=app.settings\n",
            "app/settings.py": "INSTALLED_APPS = ['shop']\n",
            "shop/__init__.py": "",
            "shop/migrations/0001_initial.py": "X = 'OLD'\n",
        }
    ),
    "file in the settings": alone({"pytest.ini": "[pytest]\nenv_files = test.env\n", "test.env": "OLD"}),
    "requirements": alone({"requirements/test.txt": "OLD"}),
    "lock": alone({"uv.lock": "OLD"}),
    "setup": alone({"setup.py": "setup(install_requires=['OLD'])\n"}),
    "sitecustomize": alone({"sitecustomize.py": "print('OLD')\n"}),
}


def chosen(repo, cases):
    """Witnesses are left out, since in a project this small they would hide a miss."""
    git, stream = Git(repo.path), ""
    for number, files in enumerate(cases.values()):
        for word in "OLD", "NEW":
            stream += f"commit refs/heads/{number}\ncommitter A <a@example.com> 1 +0000\ndata 0\n"
            for path, text in (COMMON | files).items():
                content = text.replace("OLD", word)
                stream += f"M 100644 inline {path}\ndata {len(content.encode())}\n{content}\n"
    git.run("fast-import", stdin=stream)
    for number, name in enumerate(cases):
        change = Change(git, f"{number}^", str(number))
        reasons = affected_tests(change, Layout(change.head)).reasons
        yield name, {path for path, why in reasons.items() if not why.startswith("tries the import")}


def test_the_user_is_chosen_and_the_other_is_not(repo):
    wrong = {name: tests for name, tests in chosen(repo, IDIOMS) if tests != {USER}}

    assert not wrong, str(wrong)


def test_a_direct_test_does_not_displace_the_user(repo):
    cases = {name: DIRECT | files for name, files in BESIDE_A_DIRECT_TEST.items()}
    wrong = {name: tests for name, tests in chosen(repo, cases) if tests - set(DIRECT) != {USER}}

    assert not wrong, str(wrong)


def test_what_every_test_runs_with(repo):
    wrong = {name: tests for name, tests in chosen(repo, GLOBAL) if len(tests) < 2}

    assert not wrong, str(wrong)
