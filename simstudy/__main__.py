from simstudy.cli import main

main(prog_name="simstudy")
