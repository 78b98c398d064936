# make.py does the work, so that a system without make has the same commands.
PYTHON ?= python3
export FLATLAND

.PHONY: install train test test-all lint docs

install train test test-all lint docs:
	$(PYTHON) make.py $@ $(ARGS)
