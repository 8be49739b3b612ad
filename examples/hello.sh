# What `make run` runs in a sandbox: paddock run --code none -- sh -s < examples/hello.sh
set -e
echo "kernel:  $(uname -sr) ($(dmesg | head -n 1 | sed 's/.*\] //'))"
echo "user:    $(id -un), in $PWD"
echo "homes:   $(ls /home)"
echo "devices: $(sed -n "s/^ *\(.*\):.*/\1/p" /proc/net/dev | xargs), which lead only to the hosts that --allow opens"

cd /tmp
if command -v cc >/dev/null; then
	echo '#include <stdio.h>
int main(void) { puts("job:     compiled with the C compiler of the host, and run"); }' >hello.c
	cc -o hello hello.c && ./hello
else
	echo "job:     the primes below 30 are $(seq 2 29 | factor | awk 'NF == 2 { print $2 }' | xargs)"
fi
