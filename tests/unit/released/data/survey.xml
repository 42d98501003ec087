<?xml version="1.0" encoding="UTF-8"?>
<!-- A made-up sky survey: calibrate six fields, find the sources in each, and merge the lists. -->
<adag xmlns="http://pegasus.isi.edu/schema/DAX" version="2.1" name="survey">
  <job id="split" runtime="40">
    <uses file="raw1" link="output" size="170000000"/>
    <uses file="raw2" link="output" size="60000000"/>
    <uses file="raw3" link="output" size="205000000"/>
    <uses file="raw4" link="output" size="130000000"/>
    <uses file="raw5" link="output" size="90000000"/>
    <uses file="raw6" link="output" size="150000000"/>
  </job>
  <job id="calibrate1" runtime="340">
    <uses file="raw1" link="input" size="170000000"/>
    <uses file="image1" link="output" size="680000000"/>
  </job>
  <job id="detect1" runtime="150">
    <uses file="image1" link="input" size="680000000"/>
    <uses file="list1" link="output" size="20000000"/>
  </job>
  <job id="calibrate2" runtime="120">
    <uses file="raw2" link="input" size="60000000"/>
    <uses file="image2" link="output" size="240000000"/>
  </job>
  <job id="detect2" runtime="280">
    <uses file="image2" link="input" size="240000000"/>
    <uses file="list2" link="output" size="20000000"/>
  </job>
  <job id="calibrate3" runtime="410">
    <uses file="raw3" link="input" size="205000000"/>
    <uses file="image3" link="output" size="820000000"/>
  </job>
  <job id="detect3" runtime="90">
    <uses file="image3" link="input" size="820000000"/>
    <uses file="list3" link="output" size="20000000"/>
  </job>
  <job id="calibrate4" runtime="260">
    <uses file="raw4" link="input" size="130000000"/>
    <uses file="image4" link="output" size="520000000"/>
  </job>
  <job id="detect4" runtime="200">
    <uses file="image4" link="input" size="520000000"/>
    <uses file="list4" link="output" size="20000000"/>
  </job>
  <job id="calibrate5" runtime="180">
    <uses file="raw5" link="input" size="90000000"/>
    <uses file="image5" link="output" size="360000000"/>
  </job>
  <job id="detect5" runtime="240">
    <uses file="image5" link="input" size="360000000"/>
    <uses file="list5" link="output" size="20000000"/>
  </job>
  <job id="calibrate6" runtime="300">
    <uses file="raw6" link="input" size="150000000"/>
    <uses file="image6" link="output" size="600000000"/>
  </job>
  <job id="detect6" runtime="130">
    <uses file="image6" link="input" size="600000000"/>
    <uses file="list6" link="output" size="20000000"/>
  </job>
  <job id="merge" runtime="60">
    <uses file="list1" link="input" size="20000000"/>
    <uses file="list2" link="input" size="20000000"/>
    <uses file="list3" link="input" size="20000000"/>
    <uses file="list4" link="input" size="20000000"/>
    <uses file="list5" link="input" size="20000000"/>
    <uses file="list6" link="input" size="20000000"/>
  </job>
  <child ref="calibrate1"><parent ref="split"/></child>
  <child ref="detect1"><parent ref="calibrate1"/></child>
  <child ref="calibrate2"><parent ref="split"/></child>
  <child ref="detect2"><parent ref="calibrate2"/></child>
  <child ref="calibrate3"><parent ref="split"/></child>
  <child ref="detect3"><parent ref="calibrate3"/></child>
  <child ref="calibrate4"><parent ref="split"/></child>
  <child ref="detect4"><parent ref="calibrate4"/></child>
  <child ref="calibrate5"><parent ref="split"/></child>
  <child ref="detect5"><parent ref="calibrate5"/></child>
  <child ref="calibrate6"><parent ref="split"/></child>
  <child ref="detect6"><parent ref="calibrate6"/></child>
  <child ref="merge">
    <parent ref="detect1"/>
    <parent ref="detect2"/>
    <parent ref="detect3"/>
    <parent ref="detect4"/>
    <parent ref="detect5"/>
    <parent ref="detect6"/>
  </child>
</adag>
