#!/usr/bin/env bash
# Makes certificates for a cluster's mutual TLS, which last a year. It needs OpenSSL 3.
#   examples/certificates.sh FOLDER HOST...
# Each name or address gets HOST.pem and HOST.key. The authority, ca.pem and ca.key, is made where it is missing.
set -euo pipefail
folder=$1
shift
umask 077
mkdir -p "$folder"
cd "$folder"

new() { openssl req -config /dev/null -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes "$@"; }

if [[ ! -f ca.pem ]]; then
  new -days 3650 -subj '/CN=joind cluster' -keyout ca.key -out ca.pem \
    -addext basicConstraints=critical,CA:TRUE -addext keyUsage=critical,keyCertSign
fi
for host in "$@"; do
  kind=DNS
  if [[ $host =~ ^[0-9.]+$ || $host == *:* ]]; then kind=IP; fi
  new -days 365 -subj /CN=joind -CA ca.pem -CAkey ca.key -keyout "$host.key" -out "$host.pem" \
    -addext "subjectAltName=$kind:$host" -addext extendedKeyUsage=serverAuth,clientAuth
done
