//! What each client command prints. The recorded transcripts are in `snapshots/`.

macro_rules! record {
    ($script:expr) => {
        insta::with_settings!({ omit_expression => true, prepend_module_to_snapshot => false }, {
            insta::assert_snapshot!(crate::shell::transcript($script));
        })
    };
}

#[test]
fn repositories_branches_and_tags() {
    record!(
        r#"
        varve repo list
        varve repo create lake --sample-data
        varve repo create lake
        varve repo create other --default-branch trunk --json
        varve repo list
        varve ls -n 1 --json
        varve repo show varve://lake
        varve branch create varve://lake/feature/clean
        varve branch create lakefs://lake/old --from feature/clean
        varve branch create varve://lake/feature
        varve branch create varve://lake/x --from varve://other/trunk
        varve branch list lake
        varve branch list lake --prefix feat --json
        varve branch delete varve://lake/old
        varve branch delete varve://lake/old --yes
        varve branch delete varve://lake --yes
        varve branch list lake --deleted
        varve branch restore varve://lake/old
        varve branch protected lake
        varve branch protect 'varve://lake/feature/*'
        varve branch protected lake
        echo text | varve cp - varve://lake/feature/clean/new.txt
        varve branch unprotect 'varve://lake/feature/*'
        varve tag list lake
        varve tag create varve://lake/v1.0 --from main
        varve tag list lake
        echo text | varve cp - varve://lake/v1.0/new.txt
        varve tag delete varve://lake/v1.0 -y
        varve repo delete other --yes
        varve branch list other
        "#
    );
}

#[test]
fn objects() {
    record!(
        r#"
        : varve repo create lake --sample-data && varve repo create empty
        varve ls varve://empty
        varve ls varve://lake
        varve ls -r varve://lake/main/
        varve ls varve://lake/main/layers
        varve ls varve://lake/main/layers/C2 --json
        varve ls varve://lake/main/absent
        varve ls varve://lake/absent/layers/
        varve cat varve://lake/main/cores.csv
        varve cat varve://lake/main/layers
        varve cat varve://lake/main/absent
        echo '{}' | varve cp - varve://lake/main/notes/湖.json --meta owner=geology --meta Sampled-By=crew
        varve stat varve://lake/main/notes/湖.json
        varve stat varve://lake/main/cores.csv --json
        echo short | varve cp - varve://lake/main/layers/C1.csv
        varve rm varve://lake/main/layers/C2.csv -y
        varve du varve://lake/main
        varve du varve://lake/main@
        varve du -s varve://lake/main/layers --json
        varve mv varve://lake/main/cores.csv varve://lake/main/README.md
        varve mv -r varve://lake/main/layers varve://lake/main/varves
        varve mv varve://lake/main/cores.csv varve://lake/main/notes/
        varve rm varve://lake/main/varves -y
        varve rm -r varve://lake/main/varves
        varve rm -r varve://lake/main/varves --dry-run
        varve rm -r varve://lake/main/varves -y
        varve ls -r varve://lake/main
        "#
    );
}

#[test]
fn transfers() {
    record!(
        r#"
        : varve repo create lake && varve repo create other
        : mkdir -p data/b bucket/events && echo 1 >data/a.txt && echo 22 >data/b/c.csv && echo 333 >data/b.txt
        varve cp data varve://lake/main/
        varve cp -r data varve://lake/main/raw --dry-run --parallel 1
        varve cp -r data varve://lake/main/raw
        varve cp -r data varve://lake/main/raw --json
        varve cp data/a.txt data/b.txt varve://lake/main/two
        varve cp data/absent varve://lake/main/
        varve cp data/a.txt varve://lake
        varve cp data/a.txt s3://lake/main/
        varve cp data/a.txt data/copy.txt
        varve cp -r varve://lake/main/raw varve://lake/main/raw/again
        varve cp -r varve://lake/main/raw varve://other/main/
        varve cp varve://other/main/b/c.csv -
        : echo changed >data/a.txt && rm data/b.txt
        varve sync data varve://lake/main/raw --delete
        varve sync data varve://lake/main/raw --delete --dry-run
        varve sync data varve://lake/main/raw --delete --yes
        echo up | varve cp - varve://lake/main/raw/../outside.txt
        varve cp -r varve://lake/main/raw down; find down outside.txt -type f 2>/dev/null | sort
        varve mv varve://lake/main/two/a.txt down/
        varve mv varve://lake/main/two/a.txt down/ --overwrite
        : echo 1 >bucket/events/1.json && echo 2 >bucket/events/2.json
        varve import "file://$HOME/bucket/events/" varve://lake/main/events
        : varve commit varve://lake/main -m Load
        varve import "file://$HOME/bucket/events/" varve://lake/main/events -m 'Import the events'
        varve ls -r varve://lake/main
        "#
    );
}

#[test]
fn history() {
    record!(
        r#"
        : varve repo create lake --sample-data && varve branch create varve://lake/fix
        varve status varve://lake/fix --exit-code
        varve commit varve://lake/fix -m Nothing
        : varve cat varve://lake/fix/cores.csv | sed s/inlet/delta/ | varve cp - varve://lake/fix/cores.csv
        : varve rm -y varve://lake/fix/layers/C3.csv && printf '\0' | varve cp - varve://lake/fix/scan.bin
        varve status varve://lake/fix --exit-code
        varve status varve://lake/fix/layers --json
        varve diff varve://lake/fix/cores.csv -p
        varve blame varve://lake/fix
        varve commit varve://lake/fix cores.csv
        varve commit varve://lake/fix cores.csv -m "$(printf 'Rename a site\n\nIt silted up.')" --meta ticket=7
        varve merge varve://lake/main fix
        varve reset varve://lake/fix/layers -y
        varve commit varve://lake/fix -m 'Add a scan' --json
        : echo notes | varve cp - varve://lake/main/notes.txt && varve commit varve://lake/main -m 'Add notes'
        varve diff varve://lake/main fix
        varve diff varve://lake/main fix --merge-base --patch
        varve merge varve://lake/fix varve://lake/main
        varve diff varve://lake/fix main --merge-base -n 1
        varve log varve://lake -n 4
        varve log varve://lake --graph
        varve log varve://lake/main/cores.csv --oneline
        varve log varve://lake/main --oneline --first-parent --since 1h
        varve show varve://lake/fix~1 -p
        varve show varve://lake/fix --json
        varve blame varve://lake/main
        varve revert varve://lake/main main
        varve revert varve://lake/main main --parent 1
        varve cherry-pick varve://lake/fix main
        varve rollback varve://lake/main fix~2 -m 'Back to the sample'
        varve reset varve://lake/main --to main~1 -y
        varve reflog varve://lake/main
        "#
    );
}

#[test]
fn conflicts_and_pull_requests() {
    record!(
        r#"
        : varve repo create lake --sample-data && varve branch create varve://lake/fix
        : for at in main fix; do echo $at | varve cp - varve://lake/$at/cores.csv; varve commit varve://lake/$at -m "Edit on $at"; done
        varve pr list lake
        varve pr create varve://lake/fix main --title 'Fix the cores' --description 'They were *wrong*.' | tee said
        : cut -d ' ' -f 5 said | tr -d : >id
        varve pr list lake
        varve pr show lake $(cat id)
        varve pr merge lake $(cat id)
        varve merge varve://lake/fix main --json
        varve merge main varve://lake/fix --strategy dest-wins
        varve blame varve://lake/fix/cores.csv
        varve pr edit lake $(cat id) --title 'Correct the cores'
        varve pr close lake $(cat id)
        varve pr reopen lake $(cat id)
        varve pr merge lake $(cat id)
        varve pr list lake --status all --json
        varve log varve://lake --graph
        varve merge fix main
        "#
    );
}

#[test]
fn tables() {
    record!(
        r#"
        : varve repo create lake && mkdir -p sales/_delta_log
        : printf '%s\n' '{"protocol":{"minReaderVersion":1,"minWriterVersion":2}}' '{"commitInfo":{"timestamp":1,"operation":"CREATE TABLE"}}' '{"metaData":{"id":"t","partitionColumns":[],"schemaString":"{\"type\":\"struct\",\"fields\":[{\"name\":\"price\",\"type\":\"long\",\"nullable\":true,\"metadata\":{}}]}"}}' >sales/_delta_log/00000000000000000000.json
        : varve cp -r sales varve://lake/main/sales && varve commit varve://lake/main -m Create
        : printf '%s\n' '{"commitInfo":{"timestamp":2,"operation":"WRITE","operationParameters":{"mode":"Append"}}}' '{"add":{"path":"a.parquet","stats":"{\"numRecords\":1200}"}}' >sales/_delta_log/00000000000000000001.json
        : varve cp -r sales varve://lake/main/sales
        varve status varve://lake/main
        varve diff varve://lake/main~1 'main$' --table sales --exit-code
        varve diff varve://lake/main --table sales --json
        varve diff varve://lake/main --table absent
        "#
    );
}

#[test]
fn hooks() {
    record!(
        r#"
        : varve repo create lake
        : printf '%s\n' 'name: gate' 'on: {pre-commit: }' 'hooks:' '- id: rows' '  type: lua' '  properties:' '    script: print("counted 0 rows"); error("too few rows", 0)' >gate.yaml
        varve actions runs lake
        varve actions validate gate.yaml absent.yaml
        varve actions validate gate.yaml --json
        : varve cp gate.yaml varve://lake/main/_lakefs_actions/
        varve commit varve://lake/main -m 'Add a gate'
        varve actions runs lake --branch main
        varve actions show lake
        varve actions logs lake | grep -v ' ms$'
        "#
    );
}

#[test]
fn access() {
    record!(
        r#"
        : varve repo create lake --sample-data
        : echo '[{"effect": "deny", "action": ["fs:ReadObject"], "resource": "arn:lakefs:fs:::repository/lake/object/layers/*"}]' >deny.json
        varve whoami
        varve user create analyst
        varve group create readers --description 'They only read'
        varve group set-acl readers read lake
        varve group add readers analyst
        varve policy create no-layers deny.json
        varve policy attach no-layers --group readers
        varve policy show no-layers --json | varve policy update no-layers -
        varve key create --user analyst >key; cat key
        varve users list
        varve groups list
        varve policies list
        varve keys list
        varve user show analyst
        varve group show readers
        varve policy show no-layers
        . ./key; varve login
        : echo 'unset VARVE_ENDPOINT VARVE_ACCESS_KEY_ID VARVE_SECRET_ACCESS_KEY' >saved
        . ./saved; varve whoami --json
        . ./saved; varve whoami --endpoint http://127.0.0.1:1
        . ./saved; varve cat varve://lake/main/layers/C1.csv
        . ./saved; varve cp -r varve://lake/main down --parallel 1
        . ./saved; varve user list
        . ./saved; varve logout; varve whoami
        varve whoami --secret-access-key wrong
        varve whoami --endpoint http://127.0.0.1:1
        : until varve audit --action auth:ListUsers --outcome denied | grep -q analyst; do sleep 0.1; done
        varve audit --user analyst --outcome denied -n 2
        varve policy detach no-layers --group readers
        varve group remove readers analyst
        . ./key; id=$VARVE_ACCESS_KEY_ID; varve key delete $id -y
        varve policy delete no-layers -y
        varve group delete readers -y
        varve user delete analyst -y
        varve user delete admin -y
        "#
    );
}

#[test]
fn text_stays_text_and_colour_is_for_terminals() {
    record!(
        r#"
        : varve repo create lake
        : echo 1 | varve cp - "varve://lake/main/$(printf 'a\033[2Jb\nc')" && echo 1 | varve cp - varve://lake/main/d/e
        varve status varve://lake
        varve commit varve://lake/main -m "$(printf '\033]0;title\007Load\n\n\tbody\033[31m')"
        varve ls varve://lake
        varve show varve://lake
        CLICOLOR_FORCE=1 varve ls varve://lake | cat -v
        CLICOLOR_FORCE=1 varve log --graph varve://lake | tr '\033' '^'
        CLICOLOR_FORCE=1 NO_COLOR=1 varve ls varve://lake | cat -v
        varve ls varve://lake >/dev/full
        head -c 1000000 /dev/zero | varve cp - varve://lake/main/zeros
        (varve cat varve://lake/main/zeros; echo "it ended with $?" >ended) | head -c 1 | wc -c; cat ended
        "#
    );
}

#[test]
fn help() {
    record!("varve --help\nvarve cp --help\nvarve comit");
}
