"""Makes a rerun give what a fresh folder gives, with as few new fits as that allows.

Workers gather `evidence` of what each fit used. The driver's `survey` stores that as `footprints`,
by which stored work is judged. `trials` save what they can after a change, and `adoption` takes
over the estimates of format 1.
"""
