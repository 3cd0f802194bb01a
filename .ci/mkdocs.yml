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
  - tutorial.md
  - guarantees.md
  - Teams:
      - team.md
      - project-file.md
      - testing-templates.md
  - Reference:
      - templates.md
      - command.md
      - types.md
      - state.md
      - differences.md
  - OpenStack:
      - openstack.md
      - openstack-types.md
      - openstack-services.md
      - leaving-heat.md
  - terraform.md
  - Services:
      - embedding.md
      - production.md
      - api.md
      - fleet.md
  - Plugins:
      - plugins/tutorial.md
      - plugins/reference.md
      - plugins/contract.md
      - plugins/porting.md
  - Inside:
      - architecture.md
      - openstack-internals.md
      - performance.md
      - contributing.md
