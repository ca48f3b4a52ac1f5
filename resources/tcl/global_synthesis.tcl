# In one run, which sees all of the project's memory files.
set_property SYNTH_CHECKPOINT_MODE None [get_files [list $design]]
generate_target all [get_files [list $design]]
finish_run Synthesis synth_1
