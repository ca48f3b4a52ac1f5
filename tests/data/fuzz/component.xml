<?xml version="1.0" encoding="UTF-8"?>
<s:component xmlns:s="urn:spirit"><s:name>top</s:name>
<s:busInterfaces><s:busInterface><s:name>in0_V</s:name><s:busType s:name="axis"/><s:slave/></s:busInterface></s:busInterfaces>
<s:model><s:ports><s:port><s:name>in0_V_TDATA</s:name><s:wire><s:vector><s:left>7</s:left></s:vector></s:wire></s:port></s:ports></s:model>
</s:component>
