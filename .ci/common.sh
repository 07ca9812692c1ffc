# Sourced by the scripts here. Enters the checkout, and gives them a scratch folder outside it.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# enter_new_environment NAME [PYTHON]
enter_new_environment() {
    "${2:-python3}" -m venv "$scratch/$1"
    source "$scratch/$1/bin/activate"
}

# Copies the files that git sees to $scratch/source, so that no earlier build takes part.
copy_source() {
    mkdir "$scratch/source"
    git ls-files -z --cached --others --exclude-standard |
        xargs -0 cp --parents --target-directory "$scratch/source"
}
