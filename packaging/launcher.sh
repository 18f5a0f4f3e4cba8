#!/bin/sh
# npm's `proofmark`. It becomes the binary, so signals and the exit code are that one's own. A Node
# process in between would pass on a Ctrl-C that the binary has had already, and a second one aborts.
# shellcheck disable=SC2016
binary=$(node -e '
const name = `proofmark-${process.platform}-${process.arch}`;
try {
  const from = require("module").createRequire(require("fs").realpathSync(process.argv[1]));
  console.log(from.resolve(`${name}/proofmark`));
} catch {
  console.error(`error: the package ${name} is missing; install proofmark with its optional dependencies`);
  process.exit(2);
}' "$0") || exit
exec "$binary" "$@"
