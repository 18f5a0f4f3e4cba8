#!/bin/sh
# Runs a command as `nobody`, who may start rootless containers. It needs root, and a mount namespace
# of its own. The directories that $SHOWN names are opened to that user, and no other of root's.
set -eu
view=$(mktemp -d)
for path in $SHOWN; do
    top=/$(echo "$path" | cut -d/ -f2)
    if [ "$(stat -c %a "$top")" = 700 ] && ! mountpoint -q "$top"; then
        mkdir "$view$top"
        mount -t tmpfs t "$view$top"
        for entry in "$top"/* "$top"/.[!.]*; do
            if [ -d "$entry" ]; then
                mkdir "$view$entry"
                mount --bind "$entry" "$view$entry"
            fi
        done
        mount --rbind "$view$top" "$top"
    fi
done
echo nobody:200000:65536 >"$view/ids"
for table in /etc/subuid /etc/subgid; do
    mount --bind "$view/ids" "$table"
done
chmod 644 "$view/ids"
# A rootless network needs this device, which is open to all only where udev has run.
if [ "$(stat -c %a /dev/net/tun 2>/dev/null)" = 600 ]; then
    mount -t tmpfs -o mode=755 t /dev/net
    mknod -m 666 /dev/net/tun c 10 200
fi
exec setpriv --reuid 65534 --regid 65534 --clear-groups "$@"
