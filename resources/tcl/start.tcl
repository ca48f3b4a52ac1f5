# Everything is made beside this script, and no file that is there already is replaced or deleted.
set folder [file dirname [file normalize [info script]]]
set taken [glob -nocomplain -tails -directory $folder $project.*]
foreach name $products {
  if {![catch {file lstat $folder/$name status}]} { lappend taken $name }
  set parent [lindex [file split $name] 0]
  if {![catch {file type $folder/$parent} kind] && $kind ne "directory"} { lappend taken $parent }
}
if {[llength $taken]} {
  error "$folder holds [join [lsort -unique $taken] {, }], which this script would replace. Move that aside first."
}
