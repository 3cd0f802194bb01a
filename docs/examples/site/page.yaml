heat_template_version: wallaby
description: One page, in the site's layout.

parameters:
  folder: {type: string}
  name: {type: string}
  title: {type: string}
  body: {type: string}

resources:
  file:
    type: Local::File
    properties:
      path:
        str_replace:
          template: $folder/$name.html
          params:
            $folder: {get_param: folder}
            $name: {get_param: name}
      mode: '0644'
      content:
        str_replace:
          template: |
            <!doctype html>
            <meta charset="utf-8">
            <title>$title</title>
            <h1>$title</h1>
            $body
            <footer>Made from a Heat template.</footer>
          params:
            $title: {get_param: title}
            $body: {get_param: body}
