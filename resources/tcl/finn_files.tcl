# FINN's HDL needs absolute paths to its memory files. These working copies get them.
proc copy_with_paths {source target} {
  if {[file isdirectory $source]} {
    file mkdir $target
    foreach name [glob -nocomplain -tails -directory $source *] {
      copy_with_paths $source/$name $target/$name
    }
  } elseif {[file extension $source] in {.v .sv}} {
    set from [open $source rb]
    set to [open $target wb]
    set path [encoding convertto utf-8 [string map [list \\ \\\\ \" \\\"] $::folder]]
    puts -nonewline $to [string map [list @FOLDER@ $path] [read $from]]
    close $from
    close $to
  } else {
    file copy $source $target
  }
}
copy_with_paths $folder/finn $folder/$project.finn
