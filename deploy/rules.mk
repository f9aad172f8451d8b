# Installing and packaging.

PREFIX ?= /usr/local
DOCUMENTS = $(DESTDIR)$(PREFIX)/share/doc/rankd

.PHONY: install deb
install: $(BUILD)/rankd $(BUILD)/rankd.1
	install -D $(BUILD)/rankd '$(DESTDIR)$(PREFIX)/bin/rankd'
	install -D -m 644 $(BUILD)/rankd.1 '$(DESTDIR)$(PREFIX)/share/man/man1/rankd.1'
	install -D -m 644 deploy/systemd/rankd.sysusers '$(DESTDIR)$(PREFIX)/lib/sysusers.d/rankd.conf'
	sed 's|/usr/bin/|$(PREFIX)/bin/|; s|/usr/share/|$(PREFIX)/share/|' deploy/systemd/rankd.service | \
		install -D -m 644 /dev/stdin '$(DESTDIR)$(PREFIX)/lib/systemd/system/rankd.service'
	install -D -m 644 -t '$(DOCUMENTS)' README.md
	install -D -m 644 -t '$(DOCUMENTS)/docs' docs/*.md
	install -D -m 644 -t '$(DOCUMENTS)/examples' deploy/systemd/rankd.ini \
		deploy/monitoring/alerts.yml deploy/monitoring/dashboard.json
	deploy/copyright.sh | install -m 644 /dev/stdin '$(DOCUMENTS)/copyright'

$(BUILD)/rankd.1: deploy/man-page.sh deploy/rankd.1.in $(BUILD)/rankd
	deploy/man-page.sh $(BUILD)/rankd >$@

DEB_DIRECTORY ?= $(BUILD)
deb: $(BUILD)/rankd $(BUILD)/rankd.1
	rm -rf '$(DEB_DIRECTORY)/debian'
	$(MAKE) install --old-file=$(BUILD)/rankd PREFIX=/usr DESTDIR='$(DEB_DIRECTORY)/debian/rankd'
	deploy/debian/build.sh '$(DEB_DIRECTORY)'
