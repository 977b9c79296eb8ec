# The scenarios that every SDK must pass. internal/sdktest runs them through Python, Python with asyncio, and TypeScript.
#
# Each starts in an empty directory, with the variables `client` and `sandbox`, whose task is {task}.
# `servers` defaults to private. shared is `berth serve` on a port, and proxy is a server behind TLS and a path prefix.
#
# A step is one of:
#   call: NAME      call it with `args` and `options`, or get its value; `save` names the result. TypeScript uses camel case.
#                   An argument "@NAME" is that variable, and {hex: …} is bytes. The function @record appends to `recorded`.
#                   `count` makes concurrent copies, each with an {index}. `interrupt_when` is host text; when it succeeds, Ctrl-C follows.
#   read: NAME      iterate to the end, or `until` some text, and give {items, text, stdout, stderr}
#   dispose: NAME   leave its `with` or `using` block
#   host: TEXT      run shell text on the host, and give its stdout
#   fault: NAME     have the proxy close_connections or drop_next_response
#
# `error` is the expected class. `expect` has some of the fields of the result or the error; text that starts with ~ is a
# regular expression, and bytes have the fields hex and text. `retry` repeats the step until it matches.

- name: commands
  servers: [private, shared, proxy]
  steps:
    - {call: sandbox.run, args: ["echo hi; echo é >&2; exit 3"], expect: {stdout: "hi\n", stderr: "é\n", exit_code: 3, notices: []}}
    - {call: sandbox.run, args: ["cd /tmp; KEPT=yes"]}
    - {call: sandbox.run, args: ["echo $KEPT $One_call"], options: {env: {One_call: "a b"}}, expect: {stdout: "yes a b\n", cwd: /tmp}}
    - {call: sandbox.run, args: ['echo "[$One_call]"'], expect: {stdout: "[]\n"}}
    - {call: sandbox.run, args: [cat], options: {stdin: {hex: 00ff41}}, expect: {stdout: "\0\uFFFDA", raw_stdout: {hex: 00ff41}}}
    - {call: sandbox.run, args: [cat], options: {stdin: "\uFEFF𝄞\r\n"}, expect: {stdout: "\uFEFF𝄞\r\n"}}
    - {call: sandbox.run, args: ["sleep 60"], options: {timeout_seconds: 0.05}, expect: {timed_out: true}}
    - {call: sandbox.run, args: ["seq 100000"], options: {max_output: 100}, expect: {truncated: true, stdout_bytes: 588895}}
    - {call: sandbox.run, args: ["echo {index}"], options: {shell: "s{index}"}, count: 8, expect: {stdout: "{index}\n"}}
    - call: sandbox.run
      args: ["echo reason >&2; false"]
      options: {check: true}
      error: CommandError
      expect: {message: "the command exited with code 1: reason", result: {exit_code: 1}}
    - {call: sandbox.run, args: ["true"], options: {misspelt: 1}, error: InvalidError, expect: {status: 400, code: invalid}}

- name: streams
  servers: [private, proxy]
  steps:
    - {call: sandbox.stream, args: ["echo first; until [ -e go ]; do sleep 0.01; done; echo é >&2; (exit 4)"], save: stream}
    - {read: stream, until: "first\n", expect: {items: [{stream: stdout, data: {hex: 66697273740a}}]}}
    - {call: sandbox.files.write, args: [go, ""]}
    - {read: stream, expect: {stdout: "", stderr: "é\n"}}
    - {call: stream.result, expect: {exit_code: 4, stdout_bytes: 6}}
    - {call: sandbox.stream, args: ["head -c 3000000 /dev/zero"], save: stream}
    - {call: stream.wait, expect: {exit_code: 0, stdout_bytes: 3000000}}
    - {call: sandbox.stream, args: ["echo started; sleep 600"], save: stream}
    - {read: stream, until: started}
    - {dispose: stream}
    - {call: stream.wait, error: ClosedError}
    - {call: sandbox.run, args: ["pgrep -c sleep"], expect: {stdout: "0\n"}, retry: true}
    - {call: sandbox.stream, args: ["true"], options: {encoding_typo: 1}, save: stream}
    - {read: stream, error: InvalidError}

- name: cancellation
  steps:
    - call: sandbox.run
      args: ["touch started; sleep 600"]
      interrupt_when: berth exec --task {task} --shell probe 'test -e started'
      error: Cancelled
    - {call: sandbox.run, args: ["pgrep -c sleep"], expect: {stdout: "0\n"}, retry: true}

- name: faults
  servers: [proxy]
  steps:
    - {fault: close_connections}
    - {call: sandbox.run, args: ["echo a >>runs"], expect: {exit_code: 0}}
    - {fault: drop_next_response}
    - {call: sandbox.run, args: ["echo b >>runs"], error: ConnectionLostError}
    - {call: sandbox.files.read_text, args: [runs], expect: "a\nb\n"}
    - {call: sandbox.stream, args: ["echo started; sleep 600"], save: stream}
    - {read: stream, until: started}
    - {fault: close_connections}
    - {read: stream, error: ConnectionLostError}

- name: clients
  steps:
    - {call: Client, options: {url: "{shared_url}/api/v1/", api_key: incorrect-key}, save: other}
    - {call: other.list_boards, error: AuthenticationError, expect: {status: 401}}
    - {call: Client, options: {url: "http://127.0.0.1:1", api_key: any-key}, save: other}
    - {call: other.list_boards, error: UnavailableError}
    - {call: Client, options: {url: "localhost:8640", api_key: any-key}, error: InvalidError}
    - {call: Client, options: {url: "{shared_url}", api_key: "a\r\nb"}, error: InvalidError}
    - {call: Client, options: {executable: /missing/berth}, save: other}
    - {call: other.list_boards, error: UnavailableError, expect: {message: "~install Berth"}}
    - {call: Client, options: {profile: missing}, save: other}
    - {call: other.list_boards, error: UnavailableError, expect: {message: "~failed: .*missing"}}
    - {call: Client, save: other}
    - {call: Sandbox.open_temporary, options: {prefix: named, client: "@other"}, save: abandoned, expect: {task: "~^named-"}}
    - {dispose: other}
    - {call: Sandbox.find, args: ["@abandoned.task"], error: NoSandboxError}

- name: persistence
  servers: [private, shared]
  steps:
    - {call: Sandbox.open, options: {task: "a/b ü?", client: "@client", env: {WHO: me}}, save: opened, expect: {info: {created: <date>}}}
    - {call: opened.run, args: ["echo $WHO >kept"]}
    - {dispose: opened}
    - {call: Sandbox.open, options: {task: "a/b ü?", client: "@client", env: {WHO: me}}, save: opened}
    - {call: opened.stop}
    - {call: opened.inspect, expect: {state: stopped}}
    - {call: opened.files.read_text, args: [kept], expect: "me\n"}
    - {call: opened.get_usage, expect: {busy: false}}
    - {call: opened.reset, options: {purge: true}}
    - {call: opened.files.read, args: [kept], error: NotFoundError}
    - {call: opened.remove, options: {purge: true}}
    - {call: opened.run, args: ["true"], error: NoSandboxError}
    - {call: Sandbox.open, options: {task: .., client: "@client"}}
    - {call: Sandbox.find, args: [..], options: {client: "@client"}, save: found, expect: {task: ..}}
    - {call: found.remove, options: {purge: true}}
    - {call: Sandbox.open_temporary, options: {client: "@client"}, save: temporary}
    - {dispose: temporary}
    - {call: Sandbox.find, args: ["@temporary.task"], error: NoSandboxError}

- name: files
  servers: [private, proxy]
  steps:
    - {call: sandbox.files.write, args: ["d/a b&ü.txt", "one\ntwo\n"], expect: {action: created, size: 8, made_dirs: true}}
    - {call: sandbox.files.write, args: [binary, {hex: 00ff}], options: {mode: "700"}}
    - {call: sandbox.files.write, args: [binary, ""], options: {create_only: true}, error: ConflictError, expect: {code: exists}}
    - {call: sandbox.files.read, args: [binary], options: {offset: 1}, expect: {hex: ff}}
    - {call: sandbox.files.stat, args: [binary], expect: {type: file, mode: "700", modified: <date>}}
    - {call: sandbox.files.edit, args: ["d/a b&ü.txt", two, three], options: {mask: true}, expect: {replacements: 1}}
    - {call: sandbox.files.edit, args: ["d/a b&ü.txt", absent, ""], error: ConflictError, expect: {code: no_match}}
    - {call: sandbox.files.search, args: ["THR.E"], options: {ignore_case: true}, expect: {matches: [{line: 2, text: three, after: []}]}}
    - {call: sandbox.files.read_lines, args: ["d/a b&ü.txt"], options: {offset: 2}, expect: {text: "~^2.three", total_lines: 2}}
    - {call: sandbox.files.apply_patch, args: ["*** Begin Patch\n*** Add File: d/new\n+x\n*** End Patch"], expect: {files: [{size: 2}]}}
    - {call: sandbox.files.mkdir, args: [e]}
    - {call: sandbox.files.watch, args: [e], save: watch}
    - {call: sandbox.files.move, args: [d/new, e/moved]}
    - {read: watch, until: moved, expect: {items: [{name: moved}]}}
    - {dispose: watch}
    - {call: sandbox.files.list, args: [e], expect: {total: 1, entries: [{path: moved}]}}
    - {call: sandbox.files.read_chunks, args: [e/moved], save: chunks}
    - {read: chunks, expect: {text: "x\n"}}
    - {call: sandbox.files.remove, args: [e], options: {recursive: true}}
    - {call: sandbox.files.stat, args: [e], error: NotFoundError}

- name: transfers
  servers: [private, shared]
  steps:
    - host: mkdir -p tree/sub tree/empty; head -c 3000000 /dev/urandom >tree/sub/large
    - host: echo >tree/ü.sh; chmod +x tree/ü.sh; ln -s ü.sh tree/link
    - {call: sandbox.files.upload, args: [tree, uploaded]}
    - {call: sandbox.files.download, args: [uploaded, out/tree]}
    - {host: "diff -r --no-dereference tree out/tree; test -x out/tree/ü.sh"}
    - {call: sandbox.files.upload, args: [tree/sub/large, large], expect: {size: 3000000}}
    - {call: sandbox.files.download, args: [large, out/large]}
    - {call: sandbox.files.download, args: [missing, out/large], error: NotFoundError}
    - {host: "cmp tree/sub/large out/large; ls -A out", expect: "large\ntree\n"}
    - {call: sandbox.files.upload, args: [tree/sub/large, large/below], error: InvalidError}
    - {call: sandbox.run, args: ["mkdir venv; ln -s /bin/sh venv/python3; ln -s python3 venv/python; ln -s ../../outside venv/data"]}
    - {call: sandbox.run, args: ["mkfifo venv/pipe; echo a >venv/file; ln venv/file venv/same; truncate -s 5M venv/sparse"]}
    - {host: mkdir outside}
    - {call: sandbox.files.download, args: [venv, out/venv]}
    - {host: "cd out/venv; readlink python3 python data; cat same; wc -c <sparse", expect: "/bin/sh\npython3\n../../outside\na\n5242880\n"}
    - {call: sandbox.run, args: ["rm venv/data; mkdir venv/data; echo b >venv/data/file"]}
    - {call: sandbox.files.download, args: [venv, out/venv]}
    - {host: "readlink out/venv/python3; cat out/venv/data/file; ls outside", expect: "/bin/sh\nb\n"}
    - {host: "mkdir out/venv/inside; rm -r out/venv/data; ln -s inside out/venv/data"}
    - {call: sandbox.files.download, args: [venv, out/venv]}
    - {host: "cd out/venv; test ! -e pipe && cat data/file && ls inside", expect: "b\n"}
    - {call: sandbox.files.upload, args: [tree, large], error: InvalidError}

- name: jobs
  steps:
    - {call: sandbox.jobs.start, args: ["echo ready; cat; exit 5"], save: job, expect: {info: {state: running}}}
    - {call: job.wait, options: {pattern: ready}, expect: {matched: true, line: ready}}
    - {call: job.stream_output, save: output}
    - {call: job.write, args: ["é\n"]}
    - {call: job.close_input}
    - {read: output, expect: {stdout: "é\n"}}
    - {call: job.follow, save: log}
    - {read: log, expect: {text: "ready\né\n"}}
    - {call: job.read_log, options: {offset: 6}, expect: {text: "é\n", job: {exit_code: 5, ended: <date>}}}
    - {call: sandbox.jobs.start, args: [[sleep, "600"]], save: program}
    - {call: program.send_signal, args: [SIGTERM]}
    - {call: program.wait, expect: {job: {exit_code: 143}}}
    - {call: sandbox.jobs.get, args: ["@job.id"], expect: {info: {exit_code: 5}}}
    - {call: sandbox.jobs.list, expect: [{info: {exit_code: 5}}, {info: {exit_code: 143}}]}
    - {call: sandbox.jobs.get, args: [missing], error: NotFoundError}

- name: terminals
  servers: [private, proxy]
  steps:
    - call: sandbox.open_terminal
      options: {command: "echo $Greeting_text; stty size; read; until [ \"$(stty size)\" = '9 99' ]; do sleep 0.01; done; exit 6", rows: 5,
                cols: 50, env: {Greeting_text: hello}}
      save: terminal
    - {read: terminal, until: "5 50", expect: {text: "~^hello\r\n5 50"}}
    - {call: terminal.resize, args: [9, 99]}
    - {call: terminal.write, args: ["\n"]}
    - {call: terminal.wait, expect: 6}
    - {call: sandbox.open_terminal, options: {command: "read line; echo got $line", job: true}, save: terminal}
    - {dispose: terminal}
    - {call: terminal.read, error: ClosedError}
    - {call: sandbox.jobs.get, args: ["@terminal.job_id"], save: job}
    - {call: job.attach, save: terminal, retry: true}
    - {call: terminal.write, args: ["it\n"]}
    - {read: terminal, expect: {text: "~got it"}}
    - {call: terminal.exit_code, expect: 0}

- name: snapshots
  steps:
    - {call: sandbox.run, args: ["echo before >file"]}
    - {call: sandbox.snapshots.save, args: [first], expect: {name: first}}
    - {call: sandbox.run, args: ["echo after >file"]}
    - {call: sandbox.fork_temporary, options: {snapshot: first, env: {WHO: fork}}, save: fork}
    - {call: fork.run, args: ["cat file; echo $WHO"], expect: {stdout: "before\nfork\n"}}
    - {dispose: fork}
    - {call: fork.inspect, error: NoSandboxError}
    - {call: sandbox.fork, args: [persistent-fork], save: fork}
    - {dispose: fork}
    - {call: fork.files.read_text, args: [file], expect: "after\n"}
    - {call: fork.remove, options: {purge: true}}
    - {call: sandbox.snapshots.restore, args: [first], expect: {excluded_mounts: []}}
    - {call: sandbox.files.read_text, args: [file], expect: "before\n"}
    - {call: sandbox.snapshots.remove, args: [first]}
    - {call: sandbox.snapshots.list, expect: []}

- name: fleet
  steps:
    - {call: sandbox.fork_many, args: [member, 3], options: {temporary: true, labels: {Run_id: "a=b"}, ttl_seconds: 600}, save: forks}
    - {call: client.list_sandboxes, options: {labels: {Run_id: "a=b"}, page_size: 2}, save: listed}
    - read: listed
      expect: {items: [{task: "~^member-[0-9a-f]+-1$", labels: {Run_id: "a=b"}, expires_at: <date>}, {task: "~-2$"}, {task: "~-3$"}]}
    - {call: client.remove_sandboxes, options: {labels: {Run_id: "a=b", unset: null}, purge: true}, error: InvalidError}
    - {call: forks.0.update, options: {remove_labels: [Run_id]}}
    - {call: client.remove_sandboxes, options: {labels: {Run_id: "a=b"}, purge: true}, expect: [{task: "~-2$"}, {task: "~-3$"}]}
    - {dispose: forks.0}
    - {dispose: forks.1}
    - {call: sandbox.pause, expect: {state: paused}}
    - {call: sandbox.run, args: ["true"], error: PausedError}
    - {call: client.list_sandboxes, options: {states: [paused, stopped]}, save: listed}
    - {read: listed, expect: {items: [{task: "{task}"}]}}
    - {call: sandbox.resume, expect: {state: running}}
    - {call: client.stop_sandboxes, options: {tasks: ["{task}"]}, expect: [{task: "{task}"}]}
    - {host: berth config set terminal.max_sandboxes 1}
    - {call: sandbox.run, args: ["true"]}
    - {call: Sandbox.open_temporary, error: SandboxLimitError, expect: {status: 429}}
    - {host: berth config set terminal.max_sandboxes 0}

- name: project
  steps:
    - {host: "git init -q; echo one >file"}
    - {call: Sandbox.open_temporary, options: {copy_cwd: true}, save: copy}
    - {call: copy.run, args: ["printf 'caf\\351\\n' >file"]}
    - {call: copy.project.list_changes, expect: [{path: file, added_lines: 1}]}
    - {call: copy.project.diff, expect: {hex: "~2b636166e90a$"}}
    - {host: "echo new >added"}
    - {call: copy.project.sync, expect: {changes: [{path: added}]}}
    - {call: copy.project.apply, expect: {changes: [{path: file}], conflicts: []}}
    - {host: "od -An -tx1 file; echo host >added", expect: " 63 61 66 e9 0a\n"}
    - {call: copy.run, args: ["echo sandbox >added"]}
    - {call: copy.project.apply, error: MergeConflictError}
    - {dispose: copy}
    - {call: copy.inspect, error: NoSandboxError}

- name: images
  servers: [private, shared]
  steps:
    - host: |
        ln -s "$BUSYBOX_ARCHIVE" base.tar; mkdir context; echo copied >context/file
        printf 'FROM base\nARG Arg_name\nCOPY file /\nRUN echo $Arg_name | tee /argument\n' >context/Dockerfile
        printf 'FROM base\nRUN false\n' >context/Failing
    - {call: client.images.import_archive, args: [base.tar, base]}
    - {call: client.images.build, args: [built, context], options: {args: {Arg_name: "{task}"}, on_output: "@record"}}
    - {call: recorded.0, expect: "~."}
    - {call: client.images.build, args: [failing, context], options: {file: Failing}, error: BuildError}
    - {call: Sandbox.open_temporary, options: {image: built, client: "@client"}, save: built}
    - {call: built.run, args: ["cat /file /argument; id -u"], options: {user: "1234"}, expect: {stdout: "copied\n{task}\n1234\n"}}
    - {call: built.snapshots.save, args: [saved]}
    - {call: built.snapshots.export, args: [saved, exported]}
    - {dispose: built}
    - {call: client.images.save_archive, args: [exported, exported.tar]}
    - {host: tar tf exported.tar, expect: ~manifest.json}
    - {call: client.images.remove, args: [exported], expect: [{name: ~exported}]}
    - {call: client.images.inspect, args: [exported], error: NotFoundError}

- name: network
  steps:
    - {call: Sandbox.open_temporary, options: {network: allowlist, allow: [a.test]}, save: restricted}
    - {call: restricted.network.allow, args: [[b.test]]}
    - {call: restricted.network.deny, args: [[a.test]]}
    - {call: restricted.network.inspect, expect: {policy: allowlist, allowed: [b.test]}}
    - {dispose: restricted}

- name: ports
  servers: [private, proxy]
  steps:
    - {call: sandbox.ports.connect, args: [8000], error: NotFoundError}
    - {call: sandbox.jobs.start, args: ["exec socat -t 600 TCP-LISTEN:8000,fork 'SYSTEM:echo greeting; wc -c'"]}
    - {call: sandbox.ports.list, expect: [{port: 8000}], retry: true}
    - {call: sandbox.ports.connect, args: [8000], save: tunnel}
    - {call: tunnel.write, args: [four]}
    - {call: tunnel.end}
    - {read: tunnel, expect: {text: "greeting\n4\n"}}
    - {call: sandbox.ports.create_preview, args: [8000], options: {ttl_seconds: 60}, expect: {url: "~^http://.*localhost", expires: <date>}}
    - {call: sandbox.ports.revoke_previews}

- name: code
  steps:
    - {call: sandbox.run_code, args: ["x = 6\nprint('set')"], expect: {stdout: "set\n", text: ""}}
    - {call: sandbox.run_code, args: ["1 / 0"], expect: {error: {name: ZeroDivisionError}}}
    - {call: sandbox.run_code, args: ["print(x)\nx * 7"], options: {on_result: "@record"}, expect: {stdout: "6\n", text: "42"}}
    - {call: recorded, expect: [{text: "42", is_main_result: true}]}
    - call: sandbox.run_code
      args: ["class Plot:\n  def _repr_png_(self): return b'\\x89PNG'\nPlot()"]
      expect: {results: [{png: {hex: "89504e47"}}]}
    - call: sandbox.run_code
      args: ["import time\nopen('started', 'w').close()\ntime.sleep(600)"]
      interrupt_when: berth exec --task {task} 'test -e started'
      error: Cancelled
    - {call: sandbox.run_code, args: [x], expect: {text: "6"}}
    # An event that spans many reads, which split its characters.
    - {call: sandbox.run_code, args: ["'€' * 300_000"], options: {on_result: "@record"}, expect: {text: "~^'€+'$"}}
    - {call: sandbox.contexts.create, options: {name: second}, expect: {language: python}}
    - {call: sandbox.run_code, args: [x], options: {context: second}, expect: {error: {name: NameError}}}
    - {call: sandbox.contexts.remove, args: [second]}
    - {call: sandbox.contexts.list, expect: [{name: python}]}

- name: board
  steps:
    - {call: client.list_boards, expect: [default]}
    - {call: client.get_board, save: board}
    - {call: board.create_task, args: [parent], options: {priority: 2}, save: parent, expect: {title: parent, assignee: null, skills: []}}
    - {call: board.create_task, args: [child], save: child}
    - {call: board.link_task, args: ["@child.id", "@parent.id"]}
    - {call: board.edit_task, args: ["@child.id"], options: {title: renamed}, expect: {title: renamed}}
    - {call: board.add_comment, args: ["@parent.id", looks good], expect: {body: looks good}}
    - {call: board.move_task, args: ["@parent.id"], options: {to: done, summary: finished, metadata: {Exit_code: 0}}}
    - {call: board.get_task, args: ["@parent.id"], expect: {comments: [{body: looks good}], runs: [{metadata: {Exit_code: 0}}]}}
    - {call: board.list_tasks, options: {status: done}, expect: {tasks: [{title: parent}]}}
    - {call: board.follow_events, options: {after: 0}, save: events}
    - {read: events, until: created, expect: {items: [{kind: created}]}}
    - {dispose: events}
    - {call: board.get_task, args: [missing], error: NotFoundError}
