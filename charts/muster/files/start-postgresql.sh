# Starts the bundled PostgreSQL, with no help from the image's entrypoint. Arguments go to the server.
set -eu

if [ ! -d "$PGDATA" ]; then
    # Made aside and then moved, so that an interrupted start leaves no half of a database.
    draft="$PGDATA.draft"
    rm -rf "$draft"
    initdb --pgdata="$draft" --username=postgres --encoding=UTF8 --locale=C --auth=reject
    printf '%s\n' 'CREATE ROLE muster LOGIN' 'CREATE DATABASE muster OWNER muster' |
        postgres --single -D "$draft" -c exit_on_error=on postgres >/dev/null
    mv "$draft" "$PGDATA"
fi
# Mounting a volume may open it to the pod's group, which the server refuses.
chmod 700 "$PGDATA"

# At every start, so that the Secret always opens the data.
printf "ALTER ROLE muster PASSWORD '%s'\n" "$(printf %s "$MUSTER_PASSWORD" | sed "s/'/''/g")" |
    postgres --single -c exit_on_error=on -c log_min_error_statement=panic postgres >/dev/null

exec postgres "$@"
