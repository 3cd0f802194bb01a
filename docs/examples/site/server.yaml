heat_template_version: wallaby
description: Python's own web server, on the loopback address.

parameters:
  folder: {type: string}
  port: {type: number}

resources:
  server:
    type: Local::Process
    properties:
      argv: [python3, -m, http.server, {get_param: port}, --bind, 127.0.0.1]
      cwd: {get_param: folder}
      url:
        str_replace:
          template: http://127.0.0.1:$port/
          params:
            $port: {get_param: port}

outputs:
  url:
    value: {get_attr: [server, url]}
