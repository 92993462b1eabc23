<!-- Round guesses for the double pendulum of the two-link logs. The fit corrects them. -->
<robot name="two_link">
  <link name="base"/>
  <link name="upper">
    <inertial>
      <origin xyz="0 0 -0.25"/>
      <mass value="0.6"/>
      <inertia ixx="0.005" iyy="0.005" izz="0.001" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>
  <joint name="upper_joint" type="continuous">
    <parent link="base"/>
    <child link="upper"/>
    <origin xyz="0 0 0"/>
    <axis xyz="0 1 0"/>
  </joint>
  <link name="lower">
    <inertial>
      <origin xyz="0 0 -0.18"/>
      <mass value="0.6"/>
      <inertia ixx="0.002" iyy="0.002" izz="0.001" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>
  <joint name="lower_joint" type="continuous">
    <parent link="upper"/>
    <child link="lower"/>
    <origin xyz="0 0 -0.3"/>
    <axis xyz="0 1 0"/>
  </joint>
</robot>
