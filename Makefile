PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PYTHON313 ?= python3.13
BENCH := $(VENV)/bench
PYTHON314 ?= python3.14
VALIDATOR := $(VENV)/conformance
FLOORS := $(VENV)-floors
SAM_VENV ?= $(VENV)-sam
DOCS_VENV ?= $(VENV)-docs

.PHONY: bench conformance conformance-unpackaged demo drill floors package test lint format check

# uv compiles nothing, so each module is compiled as it is first imported. The tests start hundreds of interpreters.
unexport PYTHONDONTWRITEBYTECODE

$(VENV)/.ready: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv
	$(BIN)/uv pip install --quiet --python $(VENV) --editable '.[all,dev]'
	touch $@

demo: $(VENV)/.ready
	@$(BIN)/python -m integration_functions.demo

drill: $(VENV)/.ready
	@$(BIN)/python -m integration_functions.drill

.PHONY: chat
chat: $(VENV)/.ready
	@$(BIN)/python -m integration_functions.chat_demo

.PHONY: first-run
# The only target that uses your AWS account. It asks before it creates anything.
first-run: $(VENV)/.ready
	@$(BIN)/python -m first_run $(ARGS)

# The SAM CLI pins its dependencies, so it gets its own environment. The date turns off its check for updates.
$(SAM_VENV)/.ready:
	$(PYTHON) -m venv $(SAM_VENV)
	$(SAM_VENV)/bin/python -m pip install --quiet --disable-pip-version-check uv
	$(SAM_VENV)/bin/uv pip install --quiet --python $(SAM_VENV) 'aws-sam-cli>=1.170'
	echo '{"lastVersionCheck": 4000000000.0}' >$(SAM_VENV)/metadata.json
	touch $@

OFFLINE := env -u AWS_PROFILE AWS_ACCESS_KEY_ID=testing AWS_SECRET_ACCESS_KEY=testing AWS_DEFAULT_REGION=us-east-1 \
	AWS_EC2_METADATA_DISABLED=true AWS_ENDPOINT_URL=http://127.0.0.1:9 SAM_CLI_TELEMETRY=0 \
	__SAM_CLI_APP_DIR=$(abspath $(SAM_VENV))
SAM := $(abspath $(SAM_VENV))/bin/sam

# Needs python3.13 on PATH, and no AWS account.
package: $(SAM_VENV)/.ready package-init
	@$(OFFLINE) $(SAM_VENV)/bin/sam validate --lint
	@$(OFFLINE) $(SAM_VENV)/bin/sam build
	@$(OFFLINE) $(SAM_VENV)/bin/python tests/deployment/check_limits.py .aws-sam/build/template.yaml
	@$(OFFLINE) python3.13 -I -S -B tests/deployment/run_artifact.py .aws-sam/build

# A project as `init` writes it. With -E -S, its handler can import only what was built.
.PHONY: package-init
package-init: $(SAM_VENV)/.ready $(VENV)/.ready
	@scratch=$$(mktemp -d) && trap 'rm -rf "$$scratch"' EXIT && cd "$$scratch" && \
		$(abspath $(BIN))/durable-execution init expenses >/dev/null && cd expenses && \
		$(OFFLINE) $(SAM) validate --lint && $(OFFLINE) $(SAM) build && cd .aws-sam/build/Claims && \
		$(OFFLINE) python3.13 -E -S -B -m durable_execution.cli run app:handler --quiet \
			--input '{"employee": "Ada", "cents": 4200}' --callback 'approval={"approved": true}'

test: $(VENV)/.ready
	$(BIN)/python -m pytest -q -n 3 --dist loadfile $(ARGS)

# The oldest release of each dependency that pyproject.toml allows. Needs PYTHON to be 3.11, for which they have wheels.
$(FLOORS)/.ready: pyproject.toml
	$(PYTHON) -m venv --clear $(FLOORS)
	$(FLOORS)/bin/python -m pip install --quiet --disable-pip-version-check uv
	$(FLOORS)/bin/uv pip install --quiet --python $(FLOORS) anyio pytest pytest-asyncio pytest-xdist
	$(FLOORS)/bin/uv pip install --quiet --python $(FLOORS) --resolution lowest-direct --editable '.[all]'
	touch $@

# urllib3 1.26 leaves a dropped pool's sockets to the garbage collector, which warns of them.
# The test left out drives `serve` through a bare boto3 client, with calls that the oldest boto3 lacks.
floors: $(FLOORS)/.ready
	$(FLOORS)/bin/python -m pytest -q -n 2 -W ignore::ResourceWarning -W ignore::pytest.PytestUnraisableExceptionWarning \
		-k 'not test_a_database_is_resumed_by_serve' $(addprefix tests/,$(FLOOR_TESTS)) $(ARGS)

FLOOR_TESTS := protocol compatibility runtime/test_over_http.py runtime/test_bad_connections.py client/test_client.py \
	operations/test_values_and_errors.py integrations/test_opentelemetry.py \
	$(addprefix serialization/test_,external.py golden.py properties.py stored.py)

# AWS's validator needs Python 3.14, so it has an environment of its own. The functions run on $(PYTHON).
$(VALIDATOR)/.ready: tests/conformance/requirements.txt
	@$(PYTHON314) -c 'import sys; sys.exit(sys.version_info < (3, 14))' 2>/dev/null || { \
		echo "The conformance validator needs Python 3.14, and '$(PYTHON314)' is missing or older." \
			"Install it, or run: make conformance PYTHON314=/path/to/python3.14" >&2; exit 1; }
	$(PYTHON314) -m venv --clear $(VALIDATOR)
	$(VALIDATOR)/bin/python -m pip install --quiet --disable-pip-version-check --requirement $<
	touch $@

conformance: $(VALIDATOR)/.ready $(VENV)/.ready
	$(VALIDATOR)/bin/python tests/conformance/run.py --python $(BIN)/python $(ARGS)

$(VALIDATOR)/.ready-unpackaged: tests/conformance/requirements-unpackaged.txt $(VALIDATOR)/.ready
	$(VALIDATOR)/bin/python -m pip install --quiet --disable-pip-version-check --requirement $<
	touch $@

# The cases that AWS has only in its repository. docs/conformance.md names the commit to check out.
conformance-unpackaged: $(VALIDATOR)/.ready-unpackaged $(VENV)/.ready
	@test -n "$(CHECKOUT)" || { echo "Run: make $@ CHECKOUT=/path/to/aws-durable-execution-conformance-tests" >&2; exit 1; }
	$(VALIDATOR)/bin/python tests/conformance/unpackaged.py "$(CHECKOUT)" --python $(BIN)/python $(ARGS)

$(BENCH)/uv/.ready:
	@$(PYTHON313) -c 'import sys; sys.exit(sys.version_info[:2] != (3, 13))' 2>/dev/null || { \
		echo "The benchmark needs Python 3.13, and '$(PYTHON313)' is missing or another version." \
			"Install it, or run: make bench PYTHON313=/path/to/python3.13" >&2; exit 1; }
	$(PYTHON313) -m venv --clear $(@D)
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check uv
	touch $@

BENCH_INSTALL := $(BENCH)/uv/bin/uv pip install --quiet --compile-bytecode

$(BENCH)/%/.ready: benchmarks/requirements/%.txt benchmarks/requirements/ours.txt $(BENCH)/uv/.ready
	$(BENCH)/uv/bin/python -m venv --clear --without-pip $(@D)
	$(BENCH_INSTALL) --python $(@D) --requirement $<
	touch $@

# Each run installs a copy of the working tree, so that edits made meanwhile do not disturb it.
bench: $(BENCH)/ours/.ready $(BENCH)/official/.ready $(BENCH)/fork/.ready
	@$(BENCH_INSTALL) --python $(BENCH)/ours --reinstall-package lambda-durable-asyncio .
	@$(BENCH)/ours/bin/python -m benchmarks --environments $(BENCH) $(ARGS)

$(DOCS_VENV)/.ready: docs/site/requirements.txt
	$(PYTHON) -m venv $(DOCS_VENV)
	$(DOCS_VENV)/bin/python -m pip install --quiet --disable-pip-version-check uv
	$(DOCS_VENV)/bin/uv pip install --quiet --python $(DOCS_VENV) --requirement $<
	touch $@

.PHONY: docs docs-serve
# Builds the manual into site/. A broken link or anchor fails it, as does a page that mkdocs.yml leaves out.
docs: $(DOCS_VENV)/.ready
	$(DOCS_VENV)/bin/mkdocs build --strict $(ARGS)

docs-serve: $(DOCS_VENV)/.ready
	$(DOCS_VENV)/bin/mkdocs serve --no-strict --dev-addr 127.0.0.1:8000 $(ARGS)

lint: $(VENV)/.ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

format: $(VENV)/.ready
	$(BIN)/ruff check --fix-only --quiet .
	$(BIN)/ruff format .

check: format lint test
