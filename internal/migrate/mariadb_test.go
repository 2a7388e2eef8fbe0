package migrate

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/internal/process"
)

const mariaTables = `
CREATE DATABASE ids CHARACTER SET utf8mb4 COLLATE utf8mb4_bin; USE ids;
CREATE TABLE leaf_alloc (biz_tag varchar(128) PRIMARY KEY, max_id bigint NOT NULL, step int NOT NULL,
  description varchar(256), update_time timestamp NOT NULL DEFAULT CURRENT_TIMESTAMP);
INSERT INTO leaf_alloc (biz_tag, max_id, step, description) VALUES
  ('a''b "c"', 1, 10, '"opens'), ('back\\slash', 9007199254740993, 20, 'closes"'),
  ('bar | ),(;--', 3001, 30, 'two\nlines\tand a tab'), ('max_id', 4001, 40, NULL), ('订单', 5001, 50, '中文 | /* C++');
CREATE TABLE tiny_id_info (id bigint PRIMARY KEY, biz_type varchar(63), begin_id bigint, max_id bigint,
  step int, delta int, remainder int, version bigint);
INSERT INTO tiny_id_info VALUES (1, 'odd', 1, 101, 100, 2, 1, 1);
CREATE TABLE tiny_id_token (id int PRIMARY KEY, token varchar(255), biz_type varchar(63), remark varchar(255));
INSERT INTO tiny_id_token VALUES (1, 'sample-token', 'odd', '');`

func TestMariaDBsOwnTools(t *testing.T) {
	const leaf = `leaf
a'b "c" next=1 start=1+1 range=10 "opens
back\slash next=9007199254740993 start=1+1 range=20 closes"
bar | ),(;-- next=3001 start=1+1 range=30 two lines and a tab
max_id next=4001 start=1+1 range=40
订单 next=5001 start=1+1 range=50 中文 | /* C++`
	const tinyid = "tinyid\nodd next=103 start=1+2 range=100\nsample-token[odd]"

	run := startMariaDB(t)
	run("mariadb", "-e", mariaTables)
	for _, form := range []string{"--batch", "--table"} {
		wantRead(t, run("mariadb", form, "ids", "-e", "SELECT * FROM leaf_alloc"), Leaf, leaf)
		wantRead(t, run("mariadb", form, "--skip-column-names", "ids", "-e", "SELECT * FROM leaf_alloc"), Leaf, leaf)
		wantRead(t, run("mariadb", form, "ids", "-e", "SELECT * FROM tiny_id_info; SELECT * FROM tiny_id_token"), "", tinyid)
	}
	for _, form := range []string{"--opt", "--complete-insert", "--skip-extended-insert", "--no-create-info", "--compact", "--replace"} {
		wantRead(t, run("mariadb-dump", form, "ids", "leaf_alloc"), "", leaf)
		wantRead(t, run("mariadb-dump", form, "ids", "tiny_id_info", "tiny_id_token"), "", tinyid)
	}
}

// startMariaDB starts a private server, and returns a function that runs a client on it.
func startMariaDB(t *testing.T) func(tool string, args ...string) string {
	t.Helper()
	t.Setenv("PATH", os.Getenv("PATH")+string(os.PathListSeparator)+"/usr/sbin")
	for _, tool := range []string{"mariadb-install-db", "mariadbd", "mariadb", "mariadb-dump"} {
		if _, err := exec.LookPath(tool); err != nil {
			if os.Getenv("CI") == "true" {
				t.Fatalf("CI must install mariadb-server: %v", err)
			}
			t.Skipf("install mariadb-server to run this test: %v", err)
		}
	}
	output := func(tool string, args ...string) string {
		t.Helper()
		var stderr strings.Builder
		cmd := exec.CommandContext(t.Context(), tool, args...)
		cmd.Stderr = &stderr
		out, err := cmd.Output()
		if err != nil {
			t.Fatalf("%s: %v\n%s%s", tool, err, out, &stderr)
		}
		return string(out)
	}

	dir := t.TempDir()
	socket := "--socket=" + filepath.Join(dir, "s")
	options := []string{"--no-defaults", "--datadir=" + filepath.Join(dir, "data"), "--innodb-log-file-size=4M"}
	if os.Geteuid() == 0 {
		options = append(options, "--user=root")
	}
	output("mariadb-install-db", append(options, "--auth-root-authentication-method=normal", "--skip-test-db")...)
	server := exec.Command("mariadbd", append(options, socket, "--skip-networking", "--pid-file="+filepath.Join(dir, "pid"))...)
	server.Stderr = t.Output()
	running, err := process.Start(server, process.Options{})
	must.Succeed(t, err)
	t.Cleanup(func() { running.Kill() }) // its data is thrown away

	login := []string{"--no-defaults", "--protocol=socket", socket, "--user=root", "--default-character-set=utf8mb4"}
	must.Eventually(t, "MariaDB to start", func() error {
		return exec.Command("mariadb", append(login, "-e", "SELECT 1")...).Run()
	})
	return func(tool string, args ...string) string {
		t.Helper()
		return output(tool, append(login, args...)...)
	}
}
