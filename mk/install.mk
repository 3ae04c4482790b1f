.PHONY: install uninstall dist screenshots recording

BINDIR = $(DESTDIR)$(PREFIX)/bin
SHAREDIR = $(DESTDIR)$(PREFIX)/share
MAN_PAGE = man/man1/tenscope.1
BASH_COMPLETION = bash-completion/completions/tenscope
ZSH_COMPLETION = zsh/site-functions/_tenscope
FISH_COMPLETION = fish/vendor_completions.d/tenscope.fish
SHARED_FILES = $(MAN_PAGE) $(BASH_COMPLETION) $(ZSH_COMPLETION) $(FISH_COMPLETION)

$(BUILD)/tenscope.1: $(BUILD)/tenscope
	$< --man-page >$@

install: all $(BUILD)/tenscope.1
	umask 022; mkdir -p '$(BINDIR)' $(foreach file,$(SHARED_FILES),'$(SHAREDIR)/$(dir $(file))')
	install -m 755 $(BUILD)/tenscope '$(BINDIR)/tenscope'
	install -m 644 $(BUILD)/tenscope.1 '$(SHAREDIR)/$(MAN_PAGE)'
	install -m 644 completions/tenscope.bash '$(SHAREDIR)/$(BASH_COMPLETION)'
	install -m 644 completions/tenscope.zsh '$(SHAREDIR)/$(ZSH_COMPLETION)'
	install -m 644 completions/tenscope.fish '$(SHAREDIR)/$(FISH_COMPLETION)'

# An older release also installed the sample.
uninstall:
	rm -f '$(BINDIR)/tenscope' $(foreach file,$(SHARED_FILES),'$(SHAREDIR)/$(file)')
	rm -f '$(SHAREDIR)/tenscope/digits.onnx'
	test ! -d '$(SHAREDIR)/tenscope' || rmdir '$(SHAREDIR)/tenscope'

# The last commit, as a tarball.
dist:
	@mkdir -p $(BUILD)
	git archive --prefix=tenscope-$(VERSION)/ -o $(BUILD)/tenscope-$(VERSION).tar.gz HEAD

ON_A_DISPLAY = xvfb-run -a -s '-screen 0 2560x1600x24 -nolisten tcp'

screenshots: equipped
	@scripts/deps.sh install screenshots
	$(ON_A_DISPLAY) $(PYTHON) tests/screenshots.py $(SHOTS)

recording: equipped
	@scripts/deps.sh install screenshots
	$(ON_A_DISPLAY) $(PYTHON) tests/recording.py
