# Run by `sam build`, from the root. Installs with Lambda's wheels, whatever the platform of this machine.
# A layer is read-only and its zip loses file times, so its bytecode is made here, and made not to depend on them.
INSTALL = python3.13 -m pip install --quiet --disable-pip-version-check --no-compile --target "$(ARTIFACTS_DIR)/python" \
	--platform manylinux2014_x86_64 --platform manylinux_2_28_x86_64 --only-binary :all:
COMPILE = python3.13 -m compileall -q -j 0 --invalidation-mode unchecked-hash "$(ARTIFACTS_DIR)/python"
EXTRA = import tomllib; print(*tomllib.load(open("pyproject.toml", "rb"))["project"]["optional-dependencies"]["pydantic-ai"])

build-SdkLayer:
	$(INSTALL) .
	$(COMPILE)

build-AgentLayer:
	$(INSTALL) "$$(python3.13 -c '$(EXTRA)')"
	$(COMPILE)
