title: Antigravity
protocol: antigravity-stream-json
unverified: true
program: agy
