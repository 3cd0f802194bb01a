heat_template_version: wallaby
description: A small web site, served from this machine.

parameters:
  title:
    type: string
    description: The heading of the home page.
    default: Hello from stoker
  port:
    type: number
    description: Where the site listens, on 127.0.0.1.
    default: 8480
    constraints:
      - range: {min: 1024, max: 65535}
  folder:
    type: string
    description: A directory to make for the pages. It must not exist yet.
    default: stoker-site

resources:
  root:
    type: Local::Directory
    properties:
      path: {get_param: folder}

  home:
    type: page.yaml
    properties:
      folder: {get_attr: [root, path]}
      name: index
      title: {get_param: title}
      body: {get_file: home.html}

  about:
    type: page.yaml
    properties:
      folder: {get_attr: [root, path]}
      name: about
      title: About
      body: <p>One directory, two files and a process. <a href="/">Home</a></p>

  web:
    type: server.yaml
    depends_on: [home, about]
    properties:
      folder: {get_attr: [root, path]}
      port: {get_param: port}

outputs:
  url:
    description: Open this in a browser.
    value: {get_attr: [web, url]}
