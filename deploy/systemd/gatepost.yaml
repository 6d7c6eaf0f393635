version: 1
listen: 127.0.0.1:8750 # any other address needs `auth`, and should have `tls`
state_dir: /var/lib/gatepost
upstreams: {}
limits:
  - {rate: 600/minute}
