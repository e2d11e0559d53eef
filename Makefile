CORPUS ?= demo
# Further extras of pyproject.toml to install, as in: make test EXTRAS=pretrained
EXTRAS ?=

# uv reads .python-version, downloads that Python if it is missing, and keeps .venv up to date.
LOCAL_UV := .uv/bin/uv
UV := $(if $(shell command -v uv),uv,$(LOCAL_UV))
UV_RUN := $(UV) run $(addprefix --extra ,$(EXTRAS))

.PHONY: book test accuracy speed scale ready uv

book: $(UV)
	$(UV_RUN) emonb book --corpus "$(CORPUS)" $(if $(REPOSITORY),--repository "$(REPOSITORY)")

test: $(UV)
	$(UV_RUN) --extra test tests/run_checks.py

accuracy: $(UV)
	$(UV_RUN) --extra benchmark tests/benchmarks/signals.py
	$(UV_RUN) --extra benchmark tests/benchmarks/accuracy.py
	$(UV_RUN) --extra benchmark tests/benchmarks/ready_models.py

speed scale: $(UV)
	$(UV_RUN) --extra benchmark tests/benchmarks/$@.py

ready: $(UV)
	$(UV_RUN) --extra pretrained python -m emonb.model.shipped

# Any Python can install uv. Outside this directory, pyenv does not demand the version in .python-version.
$(LOCAL_UV):
	cd / && python3 -m venv "$(CURDIR)/.uv"
	.uv/bin/python -m pip install --quiet uv
