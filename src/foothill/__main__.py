from foothill.cli import app

app(prog_name="foothill")
