import time

import pytest

from qa_keras.text.literals import find_literals

LITERALS = [
    *["-7.3", "+12", "\u22120.5", "\u201340", "-1,250.75", "-$3.2", "\u00b10.1", "+/-3", "-.5"],
    *[".75", "3.14", "1.5e-3", "-6.02E+23", "v2.10.1"],
    *["ann.lee+news@mail.example.co.uk", "o'neil@example.org", "Ann.Lee@Example.Com", "root@host"],
    "git@example.com:team/repo.git",
    "https://example.org/a/b-c.html?x=1&y=%20#top",
    "https://en.example.org/wiki/Mercury_(planet)",
    "https://example.org/wiki/\u6771\u4eac",
    *["http://[::1]:8080/", "s3://bucket/key.csv", "https://example.org/users/{id}/"],
    *["www.example.it", "www.example.org/", "example.com", "docs.example.io/en/latest", "t.co/x1"],
    *["localhost:8080/health", "10.0.0.1:9000/admin", "example.org:8443", "mailto:a@example.org"],
    *["/etc/app/conf.d/10-main.conf", "/tmp", "/opt/app/", "~/.config/app", "./run.sh", "../a/b"],
    *["$HOME/bin", "${ROOT}/lib", "/Library/Application Support/App", r"/mnt/my\ disk/a"],
    *["/home/<user>/notes", "src/app/main", "build/out/app.bin", ".github/workflows/ci.yml"],
    *["data/raw_files", "/var/log/*.log", "C:/Users/ann"],
    *[r"C:\Users\ann\report.docx", r"C:\Program Files (x86)\App Name\app.exe", r"D:\my files\a"],
    *[r"C:\Program Files", r"C:\Documents and Settings\Ann\Annual Report.pdf", r"\\server\share"],
    *[r"%APPDATA%\App\logs", r".\build\app.exe", r"HKLM\Software\App", r"C:\\temp\\a.txt"],
    *["notes.txt", "backup-2024_01.tar.gz", "README.md", "SETUP.EXE", "pyproject.toml", "main.c"],
    *[
        "app.conf.orig",
        "index.html.twig",
        "level-2.world",
        "org.acme.widget",
        r"C:\a\tax 2020.xlsx",
    ],
    *[".gitignore", ".env.local", "*.csv", "song.mp3", "libz.so.1", "my_model.weights", "1.png"],
    *["--dry-run", "--max_size=10", "--out=/tmp/a.txt", '--name="a b"', "--level=<n>", "-v", "-rf"],
    *["-Xmx2g", "-Dlog.level=debug", "-XX:+UseG1GC", "--format=csv,json"],
    *["(415) 555-0132", "415-555-0132", "415.555.0132", "415 555 0132", "1-800-555-0199"],
    *["+1 (415) 555-0132", "+44 20 7946 0958", "+44 (0)20 7946 0958", "+33 1 99 00 12 34"],
    *["+14155550132", "020 7946 0958", "(02) 5550 1234", "01632 960123", "555-0132", "867-5309"],
    *["1-800-EXAMPLE", "(415)\n555-0132", "(+49) 30 1234567"],
]
TEMPLATES = ["{}", "Use {} now.", "It is {}.", "It is {}. Then go", "(see {}), or", 'Say "{}".']


def extract_literals(text):
    return [text[start:end] for start, end in find_literals(text)]


@pytest.mark.parametrize("literal", LITERALS)
def test_literal_is_found_without_surrounding_punctuation(literal):
    for template in TEMPLATES:
        assert extract_literals(template.format(literal)) == [literal], template


@pytest.mark.parametrize(
    "text",
    [
        "from 1990-1995, 1990\u20131995, 1990 \u20131995 and 962-1806",
        "5-10 or 500-1000 or 750-2500 people, at 5%-10% and $5-$10, or 5$-10$",
        "won 3-1, then 2 - 0 and 24\u201310",
        "a well-known plan - the first -- failed--twice\u2014again",
        "COVID-19, F-16, pre- and post-war, mid-1990s, (a)-1",
        "and/or, km/h, he/she/they, 1/2, 24/7, TCP/IP, this / that, w/ milk, $5/month",
        "It ended.Then it began.It was late.so...5 left.25 stayed, it broke.then it.is",
        'He said "stop".25 left (all).30 stayed',
        "the U.S. at 5 p.m., e.g. Dr. Lee, i.e. St.Louis",
        "on 01/02/2020, 2020-01-02 and 01-02-2020 10:30",
        "in 1990 2000 2010, 100 200 300, 1 000 000",
        "C++ and A+ and 2+2, meet @ noon",
        "- first\n- 5 apples\n-Ann Lee",
    ],
)
def test_prose_has_no_literals(text):
    assert extract_literals(text) == []


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Write to ann@example.org.Then wait.", ["ann@example.org"]),
        ("Open notes.txt.Then wait.", ["notes.txt"]),
        (
            "[guide](https://example.org/a), <https://example.org>",
            ["https://example.org/a", "https://example.org"],
        ),
        ("See https://example.org/a.[3]", ["https://example.org/a"]),
        (r"Copy C:\temp to D:\backup and then a\bc", [r"C:\temp", r"D:\backup", r"a\bc"]),
        ("In /tmp and/or /var. Next/last", ["/tmp", "/var"]),
        ("Pass -h/--help, -v|-q", ["-h", "--help", "-v", "-q"]),
        ("Call +44 20 7946 0958 24 hours a day", ["+44 20 7946 0958"]),
        ("from -5 to +3, x=-2, $-4 and $.50", ["-5", "+3", "-2", "-4", ".50"]),
        (
            "The scene.world file, `a1.glade`, notes.txt.then",
            ["scene.world", "a1.glade", "notes.txt"],
        ),
        ("1.5-2.5", ["1.5", "2.5"]),
        ("/a/b\r\n/c/d\r\n", ["/a/b", "/c/d"]),
        ("\u8054\u7cfbann@example.org\u83b7\u53d6", ["ann@example.org"]),
    ],
)
def test_literal_ends_before_adjacent_text(text, expected):
    assert extract_literals(text) == expected


@pytest.mark.parametrize(
    "pattern",
    [
        *[
            "a",
            "1",
            "_",
            ".",
            "-",
            "/",
            "\\",
            "a.",
            "a-",
            "a+",
            "a'",
            "a/",
            "a_.",
            "a@",
            "1,",
            "1 ",
        ],
        *["1:", "a/.", "a.b/", "a\\", "$a:", "-a=(", "a://(", "A b\\", "+1 ", "a..", "a--", "~a"],
        *["www.a-", "a'b.", "a-1"],
    ],
)
def test_search_takes_linear_time(pattern):
    text = pattern * (40_000 // len(pattern))
    start_time = time.process_time()
    find_literals(text)
    assert time.process_time() - start_time < 0.5  # A quadratic search takes several seconds.
