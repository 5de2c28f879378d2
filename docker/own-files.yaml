# Copy this to compose.override.yaml in the repository's root, and put your files in ./files.
# Docker creates a folder in place of a file that is missing, so check the names first.
services:
  my-plant:
    extends: {file: compose.yaml, service: plant-a}
    command: [assay, compose, provider, my-plant, --file, /files/my-plant.csv, --budget, "8"]
    volumes:
      - my-plant:/var/lib/assay
      - ./files/my-plant.csv:/files/my-plant.csv:ro

  requester:
    volumes: ["./files/queries.csv:/files/queries.csv:ro"]
    depends_on:
      my-plant: {condition: service_healthy}

volumes:
  my-plant:
