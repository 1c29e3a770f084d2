site_name: haizea_rm
site_dir: build/manual
strict: true

# The manual is read without a network or a web server: it loads nothing from elsewhere, and links name files.
use_directory_urls: false
theme:
  name: readthedocs
  highlightjs: false
extra_css: [style.css]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - index.md
  - Tutorial:
      - tutorial/booking.md
  - How-to guides:
      - how-to/install.md
      - how-to/coming-from-haizea.md
      - how-to/experiments.md
      - how-to/lending.md
  - Reference:
      - reference/access.md
      - reference/api.md
      - reference/command-driver.md
      - reference/commands.md
      - reference/configuration.md
      - reference/libvirt.md
      - reference/limits.md
      - reference/metrics.md
      - reference/notices.md
      - reference/plugins.md
      - reference/python.md
      - reference/quotas.md
      - reference/reports.md
      - reference/results.md
      - reference/store.md
      - reference/web.md
      - reference/workloads.md
  - Explanation:
      - explanation/architecture.md
      - explanation/clock.md
      - explanation/failures.md
      - explanation/network.md
      - explanation/paper.md
      - explanation/performance.md
      - explanation/responsive.md
      - explanation/scheduling.md
