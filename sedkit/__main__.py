from sedkit.cli import main

main(prog_name="sedkit")
