# docs/building.md describes each target.
PYTHON ?= $(shell cat .python-version)
PORT ?= 8000
FIREFOX ?= firefox-esr
OUT ?= _build/$(C)

# uv finds or downloads the interpreters. If uv is not installed, make installs it in .uv.
ifeq ($(shell command -v uv),)
UV := .uv/bin/uv
UV_INSTALLED := $(UV)
else
UV := uv
endif

# VENV=path uses an environment as it is. Without it, make keeps .venv up to date.
ifneq ($(origin VENV),command line)
VENV := .venv
INSTALLED := .venv/requirements.txt
TORCH_INSTALLED := .venv/requirements-torch.txt
MUTMUT_INSTALLED := .venv/requirements-mutmut.txt
endif
BIN := $(VENV)/bin
# If rfc3987-syntax is installed, importing nbformat builds its parsers, which takes seconds.
# It only validates the JSON Schema format "iri", which nothing here uses. Triton is for GPUs.
INSTALL := printf '%s\n' rfc3987-syntax triton | $(UV) pip install --quiet --excludes -

export OMP_NUM_THREADS := 1
export OPENBLAS_NUM_THREADS := 1
export MKL_NUM_THREADS := 1
# A kernel named python3 in the user's home would run the chapters in another environment.
export JUPYTER_PREFER_ENV_PATH := 1
# uv installs no bytecode, so with this set every process would compile every import again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: book runtime notebooks handouts pdf tex chapter tidy serve lab lint check test test-code test-site \
	firefox lowest mutants bench warm clean

notebooks check test-code test-site lowest mutants warm: export TQDM_DISABLE := 1

PYTEST := "$(BIN)/pytest" -q --numprocesses auto
EXECUTED := _build/executed
BUILD := BOOK_EXECUTED_NOTEBOOKS="$(CURDIR)/$(EXECUTED)" "$(BIN)/jupyter-book" build . --all -W -n --keep-going

book: runtime notebooks handouts
	rm -rf _build/html _build/.doctrees _build/jupyter_execute
	$(BUILD)

# Python for the browser, and the editor. The build would install them too, but after the notebooks.
runtime: $(INSTALLED)
	"$(BIN)/python" -m sphinx_ext.runtime

# One execution is both the notebooks' test and the source of the book's outputs.
notebooks: warm
	rm -rf $(EXECUTED)
	IMPLICIT_BIAS_SITE=1 $(PYTEST) --dist loadfile --nbval-lax --nbval-current-env \
		--save-notebooks $(EXECUTED) chapters

TEX_PACKAGES := latexmk texlive-xetex texlive-latex-extra texlive-fonts-recommended tex-gyre \
	fonts-texgyre fonts-texgyre-math fonts-freefont-otf fonts-dejavu-core fonts-dejavu-extra
TEX_FILES := tcolorbox.sty unicode-math.sty texgyrepagella-regular.otf texgyrepagella-math.otf FreeSerif.otf

pdf: tex notebooks
	rm -rf _build/latex _build/.doctrees _build/jupyter_execute
	$(BUILD) --builder latex
	cd _build/latex && latexmk -norc -xelatex -silent -halt-on-error implicit-bias.tex \
		|| { grep -A 6 '^!' implicit-bias.log; exit 1; }
	@echo "The PDF is _build/latex/implicit-bias.pdf"

tex:
	@{ command -v latexmk && command -v xelatex && kpsewhich $(TEX_FILES); } >/dev/null 2>&1 \
		|| { echo "The PDF needs XeLaTeX and some fonts. On Debian or Ubuntu:"; \
		echo "  sudo apt-get install --no-install-recommends $(TEX_PACKAGES)"; exit 1; }

chapter: $(INSTALLED)
	@"$(BIN)/python" tools/chapter.py "$(C)" "$(OUT)"

handouts: $(INSTALLED)
	"$(BIN)/python" tools/handouts.py

tidy: $(INSTALLED)
	"$(BIN)/python" tools/tidy.py $(wildcard $(addprefix chapters/$(or $(C),*),.ipynb .md))
	"$(BIN)/ruff" format chapters/$(or $(C),*).ipynb

serve: $(INSTALLED) _build/html/index.html
	"$(BIN)/python" -m http.server $(PORT) --bind 127.0.0.1 --directory _build/html

_build/html/index.html:
	$(MAKE) book

lab: warm
	JUPYTER_CONFIG_PATH="$(CURDIR)/.jupyter:$(CURDIR)/assignments" "$(BIN)/jupyter" lab \
		--ip 127.0.0.1 --allow-root --ServerApp.root_dir=. chapters/index.ipynb

lint: $(INSTALLED)
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports"
	"$(BIN)/pytest" -q tests/editorial

check: lint warm
	$(PYTEST) --dist worksteal lib tests/unit $(QUICK_TESTS) \
		--ignore tests/unit/test_loops.py --ignore-glob "tests/unit/*margins.py"

# One make runs these side by side, so that shared prerequisites run once and no core is idle.
TESTS := lint test-code test-site

test:
	$(MAKE) --jobs 3 $(if $(filter output-sync,$(.FEATURES)),--output-sync) $(TESTS)

test-code: $(TORCH_INSTALLED) warm handouts
	$(PYTEST) --dist loadfile --ignore tests/browser --ignore tests/editorial

test-site: book
	$(PYTEST) --dist loadgroup tests/browser

firefox: $(INSTALLED) $(if $(filter test-site,$(MAKECMDGOALS)),book,_build/html/index.html)
	"$(BIN)/pytest" -q --firefox "$(FIREFOX)" -m "firefox and not chromium" tests/browser

LOWEST := _build/lowest
QUICK_TESTS := -m "not slow" -k "not (torch or optax or dask)" \
	$(foreach name,torch optax dask,--ignore-glob "*$(name)*.py")

# Two versions of Numba would each overwrite the other's cache.
lowest: export NUMBA_CACHE_DIR := $(CURDIR)/$(LOWEST)/numba
lowest: $(LOWEST)/requirements.txt
	$(LOWEST)/bin/python -m pytest -q lib tests/unit $(QUICK_TESTS) \
		--ignore lib/implicit_bias/course --ignore lib/implicit_bias/labs/sphinx.py
	$(LOWEST)/bin/python -m pytest -q --nbval-lax --nbval-current-env chapters/01-margins.ipynb

# After .venv, since two editable installs at once would both write lib/*.egg-info.
$(LOWEST)/requirements.txt: tests/requirements-lowest.txt pyproject.toml | $(UV_INSTALLED) $(INSTALLED)
	$(UV) venv --quiet --clear --no-project --python 3.13 $(LOWEST)
	$(INSTALL) --python $(LOWEST) -r $< -e .
	cp $< $@

mutants: $(MUTMUT_INSTALLED)
	@"$(BIN)/python" tools/mutants.py "$(M)"

bench: $(TORCH_INSTALLED) warm _build/html/index.html
	"$(BIN)/python" benchmarks/speed.py
	"$(BIN)/python" benchmarks/speed.py --cores 2 --only ,
	"$(BIN)/python" benchmarks/first_use.py
	"$(BIN)/python" benchmarks/margins.py
	"$(BIN)/python" benchmarks/large_margins.py
	"$(BIN)/python" benchmarks/scaling.py
	"$(BIN)/python" benchmarks/chapters.py
	"$(BIN)/python" benchmarks/grading.py
	"$(BIN)/python" benchmarks/redraw.py
	"$(BIN)/python" benchmarks/workbench.py

warm: $(INSTALLED)
	"$(BIN)/python" tools/warm.py

clean:
	rm -rf _build

# From outside the checkout, where pyenv's python3 would insist on the version in .python-version.
.uv/bin/uv:
	cd / && python3 -m venv "$(CURDIR)/.uv"
	.uv/bin/python -m pip install --quiet --disable-pip-version-check uv==0.14.1

# --seed adds pip, for `%pip install` in a notebook.
.venv/pyvenv.cfg: .python-version | $(UV_INSTALLED)
	$(UV) venv --quiet --clear --seed --no-project --python "$(PYTHON)" .venv

# A copy of each requirements file in .venv records that it was installed.
.venv/requirements.txt: requirements.txt pyproject.toml .venv/pyvenv.cfg | $(UV_INSTALLED)
	$(INSTALL) --python .venv -r $<
	cp $< $@

.venv/requirements-%.txt: tests/requirements-%.txt .venv/requirements.txt | $(UV_INSTALLED)
	$(INSTALL) --python .venv -r $<
	cp $< $@
