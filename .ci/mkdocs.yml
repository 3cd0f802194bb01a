site_name: stoker
docs_dir: ../docs
theme: material
validation:
  omitted_files: warn
  anchors: warn
  unrecognized_links: warn
markdown_extensions:
  - pymdownx.superfences:
      custom_fences:
        - name: mermaid
          class: mermaid
          format: !!python/name:pymdownx.superfences.fence_code_format
nav:
  - index.md
  - Tutorials:
      - tutorial.md
      - plugins/tutorial.md
  - How-to guides:
      - install.md
      - team.md
      - testing-templates.md
      - leaving-heat.md
      - backups.md
      - production.md
      - fleet.md
      - plugins/porting.md
  - Reference:
      - command.md
      - templates.md
      - project-file.md
      - state.md
      - types.md
      - openstack.md
      - openstack-types.md
      - openstack-services.md
      - terraform.md
      - embedding.md
      - api.md
      - plugins/reference.md
      - plugins/hooks.md
      - plugins/contract.md
  - Explanation:
      - guarantees.md
      - differences.md
      - performance.md
      - architecture.md
  - The project:
      - contributing.md
      - openstack-internals.md
