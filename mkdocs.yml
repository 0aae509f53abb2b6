site_name: devsim
site_description: From a device's equations to a spiking network that learns
site_dir: build/site
strict: true
use_directory_urls: false  # so that the pages open from a folder, without a server

validation:
  nav: {omitted_files: warn, not_found: warn, absolute_links: warn}
  links: {not_found: warn, anchors: warn, absolute_links: warn, unrecognized_links: warn}

theme:
  name: material
  custom_dir: manual/theme
  font: false  # nothing is fetched from the internet
  palette: {primary: blue grey, accent: blue}
  features: [navigation.sections, navigation.footer, navigation.prune, content.code.copy]
extra_css: [manual.css]

hooks: [manual/hooks.py]
watch: [devsim, device_profiles, manual]

markdown_extensions:
  - toc: {permalink: true, toc_depth: 3}
  - pymdownx.highlight
  - pymdownx.superfences

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            extensions: [manual/api.py:Commands]
            docstring_options: {warn_missing_types: false, returns_multiple_items: false}
            docstring_section_style: list
            line_length: 90
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_attribute_values: false
            show_labels: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false

nav:
  - Start: index.md
  - Tutorial: tutorial.md
  - Tutorial as a notebook: tutorial.ipynb
  - Gallery:
      - All profiles: gallery.md
      - gallery/devices.md
      - gallery/neurons.md
      - gallery/circuits.md
      - gallery/synapses.md
  - Devices:
      - profiles.md
      - models.md
      - circuits.md
      - iv.md
      - simulation.md
      - sweeps.md
      - export.md
  - Measurements:
      - reading.md
      - explore.md
      - fitting.md
      - fitting-loops.md
      - fitting-traces.md
      - fitting-wafers.md
      - fitting-accuracy.md
  - Networks:
      - layers.md
      - learning.md
      - sequences.md
      - hardware.md
      - plasticity.md
      - memory.md
      - backends.md
      - saving.md
      - migrating.md
  - Results:
      - experiments.md
      - figures.md
      - limits.md
      - benchmarks.md
  - Reference:
      - reference.md
      - Python API: api.md
      - architecture.md
