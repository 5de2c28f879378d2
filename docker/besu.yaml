# Four Besu validators on one machine, for a trial. See docs/besu.md.
#   assay besu besu
#   docker compose --project-directory besu --file docker/besu.yaml up
name: assay-besu

x-validator: &validator
  image: hyperledger/besu:26.8.1
  user: ${OWNER:?Run assay besu, and name its folder with --project-directory}
  # The image's own entry script needs root.
  entrypoint: [/opt/besu/bin/besu]
  command: [--config-file=config.toml, --rpc-http-host=0.0.0.0]
  working_dir: /data
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  validator-1:
    <<: *validator
    volumes: ["./validator-1:/data"]
    networks: {default: {ipv4_address: 172.29.239.11}}
    ports: ["127.0.0.1:8545:8545"]

  validator-2:
    <<: *validator
    volumes: ["./validator-2:/data"]
    networks: {default: {ipv4_address: 172.29.239.12}}
    ports: ["127.0.0.1:8546:8545"]

  validator-3:
    <<: *validator
    volumes: ["./validator-3:/data"]
    networks: {default: {ipv4_address: 172.29.239.13}}
    ports: ["127.0.0.1:8547:8545"]

  validator-4:
    <<: *validator
    volumes: ["./validator-4:/data"]
    networks: {default: {ipv4_address: 172.29.239.14}}
    ports: ["127.0.0.1:8548:8545"]

networks:
  default:
    ipam: {config: [{subnet: 172.29.239.0/24}]}
